"""The parts of the audit's view, which is too large for one file."""
