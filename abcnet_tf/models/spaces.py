"""The hyperparameter search spaces of the two network families, for both jets and particles."""

from abcnet_tf.core.preset import Space

PAPER_SPACE: Space = {
    "k": (5, 10, 20, 50),
    "heads.0": (1, 2, 4),
    "heads.1": (1, 2, 4),
    "gap_widths.0": (16, 32, 64),
    "gap_widths.1": (32, 64, 128),
    "width": (64, 128, 256),
    "merge": ("concat", "max"),
}
RESIDUAL_SPACE: Space = {
    "k": (6, 10, 16),
    "blocks": (1, 2, 3, 4),
    "width": (48, 64, 96),
    "heads": (1, 2, 4),
    "gap_width": (8, 16, 32),
    "schedule.batch_size": (32, 64, 128),
}
