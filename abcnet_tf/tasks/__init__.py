"""The hooks of jet tagging and of per-particle segmentation."""

from pathlib import Path

SHIPPED_DIRECTORY = Path(__file__).parents[1] / "shipped"
