"""Layers for sets of particles. Each can be used alone in any Keras model."""

from abcnet_tf.layers.dense_block import DenseBlock
from abcnet_tf.layers.gap import GAPLayer
from abcnet_tf.layers.inputs.given_features import GivenFeatures
from abcnet_tf.layers.inputs.jet_features import JetFeatures
from abcnet_tf.layers.inputs.particle_features import ParticleFeatures
from abcnet_tf.layers.neighbours import Graph, NearestNeighbours, nearest_neighbours
from abcnet_tf.layers.pair_features import pair_features
from abcnet_tf.layers.standardize import Standardize

__all__ = [
    "DenseBlock",
    "GAPLayer",
    "GivenFeatures",
    "Graph",
    "JetFeatures",
    "NearestNeighbours",
    "ParticleFeatures",
    "Standardize",
    "nearest_neighbours",
    "pair_features",
]
