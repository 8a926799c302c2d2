"""Statistics that know nothing of learners or tutors."""
