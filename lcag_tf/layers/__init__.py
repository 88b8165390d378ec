"""Keras layers for decay trees. Each can be used on its own in another network."""

from lcag_tf.layers.message_passing.edge_to_node import EdgeToNode
from lcag_tf.layers.message_passing.mlp import MLP
from lcag_tf.layers.message_passing.node_to_edge import NodeToEdge
from lcag_tf.layers.message_passing.nri_block import NRIBlock
from lcag_tf.layers.outputs.calibration import Calibration
from lcag_tf.layers.outputs.pair_decoder import PairDecoder
from lcag_tf.layers.outputs.tree_outputs import TreeOutputs
from lcag_tf.layers.pairwise.gap_encoder import GAPEncoder
from lcag_tf.layers.pairwise.nri_encoder import NRIEncoder
from lcag_tf.layers.pairwise.pair_encoder import PairEncoder
from lcag_tf.layers.pairwise.transformer_encoder import TransformerEncoder
from lcag_tf.layers.subset.common.beam_search import Search
from lcag_tf.layers.subset.common.mass_table import MassTable
from lcag_tf.layers.subset.common.peer_scorer import PeerScorer
from lcag_tf.layers.subset.common.root_finder import RootFinder
from lcag_tf.layers.subset.common.sibling_scorer import SiblingScorer
from lcag_tf.layers.subset.common.tree_scorer import TreeScorer
from lcag_tf.layers.subset.identified.mass_peaks import MassPeaks
from lcag_tf.layers.subset.identified.node_namer import NodeNamer
from lcag_tf.layers.subset.identified.particle_encoder import ParticleEncoder
from lcag_tf.layers.subset.identified.particle_scorer import ParticleScorer
from lcag_tf.layers.subset.identified.rest_frame import RestFrame
from lcag_tf.layers.subset.kinematic.leaf_encoder import LeafEncoder
from lcag_tf.layers.subset.kinematic.momentum_fit import MomentumFit
from lcag_tf.layers.subset.kinematic.subset_scorer import SubsetScorer
from lcag_tf.layers.subset.subset_network import SubsetNetwork

__all__ = [
    "MLP",
    "Calibration",
    "EdgeToNode",
    "GAPEncoder",
    "LeafEncoder",
    "MassPeaks",
    "MassTable",
    "MomentumFit",
    "NRIBlock",
    "NRIEncoder",
    "NodeNamer",
    "NodeToEdge",
    "PairDecoder",
    "PairEncoder",
    "ParticleEncoder",
    "ParticleScorer",
    "PeerScorer",
    "RestFrame",
    "RootFinder",
    "Search",
    "SiblingScorer",
    "SubsetNetwork",
    "SubsetScorer",
    "TransformerEncoder",
    "TreeOutputs",
    "TreeScorer",
]
