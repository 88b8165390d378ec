"""The layers that both variants of the subset network use."""
