"""Ways of choosing an item, and the rewards that judge them."""
