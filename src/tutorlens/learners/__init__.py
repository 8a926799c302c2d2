"""What was known before each answer: history, item difficulty and the knowledge model."""
