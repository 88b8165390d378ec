"""ABCNet: graph attention on sets of particles. Names load on first use, so importing this starts no TensorFlow."""

import lazy_loader

from abcnet_tf.core.system.registry import register_lazily

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register_lazily("abcnet_tf.models", ["ParticleLoss", "Segmenter", "Tagger"])
register_lazily(
    "abcnet_tf.layers",
    ["DenseBlock", "GAPLayer", "GivenFeatures", "JetFeatures", "NearestNeighbours", "ParticleFeatures"],
)
