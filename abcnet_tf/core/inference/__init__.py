"""Batched prediction, and export as SavedModel or ONNX."""
