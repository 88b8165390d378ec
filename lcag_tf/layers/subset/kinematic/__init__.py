"""The subset network's layers for anonymous leaves."""
