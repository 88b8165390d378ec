"""Jet taggers and per-particle models. Importing this package registers them with Keras."""

from abcnet_tf.models.bounded_loss import BoundedCrossEntropy
from abcnet_tf.models.fine_tuning import FineTuning
from abcnet_tf.models.paper_network import PaperNetwork, PaperParticleNetwork
from abcnet_tf.models.particle_loss import ParticleLoss
from abcnet_tf.models.particle_presets import (
    PARTICLE_PRESETS,
    PaperParticlePreset,
    ParticleFineTuning,
    ResidualParticlePreset,
)
from abcnet_tf.models.presets import DEFAULT_PRESET, PRESETS, PaperPreset, ResidualPreset
from abcnet_tf.models.residual_network import ResidualNetwork, ResidualParticleNetwork
from abcnet_tf.models.segmenter import Segmenter
from abcnet_tf.models.tagger import Tagger

__all__ = [
    "DEFAULT_PRESET",
    "PARTICLE_PRESETS",
    "PRESETS",
    "BoundedCrossEntropy",
    "FineTuning",
    "PaperNetwork",
    "PaperParticleNetwork",
    "PaperParticlePreset",
    "PaperPreset",
    "ParticleFineTuning",
    "ParticleLoss",
    "ResidualNetwork",
    "ResidualParticleNetwork",
    "ResidualParticlePreset",
    "ResidualPreset",
    "Segmenter",
    "Tagger",
]
