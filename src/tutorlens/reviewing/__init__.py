"""`review`: every command that a log supports, and the few actions that their verdicts back."""
