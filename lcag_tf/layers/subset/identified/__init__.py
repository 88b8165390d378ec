"""The subset network's layers for leaves with PDG ids."""
