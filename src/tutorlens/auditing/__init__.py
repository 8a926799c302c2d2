"""What another way of choosing would have done: models, estimators, intervals, findings."""
