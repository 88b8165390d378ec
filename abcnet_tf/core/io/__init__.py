"""File discovery, and the formats of event, prediction and model files."""
