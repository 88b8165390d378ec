"""The subset network, which scores sets of leaves and whole trees."""
