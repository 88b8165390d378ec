"""Input layers, which convert four-momenta, particle ids and users' features to a network's inputs."""
