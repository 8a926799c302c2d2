"""When a learner has answered enough: models, solvers, rules and their comparison."""
