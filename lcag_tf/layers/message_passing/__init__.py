"""The node and edge layers of neural relational inference (NRI)."""
