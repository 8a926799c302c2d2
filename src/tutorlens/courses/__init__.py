"""Whole courses rolled forward in the learner model, and the search for a policy."""
