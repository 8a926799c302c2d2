"""Learners and tutors with known truth."""
