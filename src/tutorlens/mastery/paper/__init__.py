"""The stopping rule of Sapountzi, Bhulai, Storm and Meeter, "Towards approximately optimal
assessments": its model, an exact solver, and the paper's own approximate one."""
