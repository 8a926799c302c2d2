"""Questions against errors on held-out learners, for every kind of stopping rule."""
