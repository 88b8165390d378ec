"""The validation of jets and particles: labels, features, ids, units, weights and the training domain."""
