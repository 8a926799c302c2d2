"""The default method: models of the tutor and of its outcomes, from each learner's history."""
