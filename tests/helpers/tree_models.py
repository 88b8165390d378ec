"""Tiny variants of the tree presets, and inputs with degenerate kinematics."""

from dataclasses import replace

import keras
import numpy as np

from lcag_tf.layers import Search
from lcag_tf.models import PRESETS
from tests.helpers.design import PARTICLE_COUNTS, make_random_particles
from tests.helpers.random_trees import label_anonymous_leaves, label_identified_leaves

NARROW_SEARCH = Search(beam=4, candidates=4, trees=4, spare_passes=0)


def make_tiny_preset(name):
    """Return the preset `name`, narrow and without dropout, and seed the weights of the next model."""
    keras.utils.set_random_seed(0)
    if name.startswith("subset"):
        return replace(PRESETS[name], width=16, search=NARROW_SEARCH, training_search=NARROW_SEARCH)
    return replace(PRESETS[name], width=16, dropout=0.0)


def make_labelled_events(name, batch=None):
    """Return events for the preset `name`. Those for `subset-ids` have ids, strays and names."""
    batch = make_random_particles(PARTICLE_COUNTS, max(PARTICLE_COUNTS)) if batch is None else batch
    return label_identified_leaves(batch) if name == "subset-ids" else label_anonymous_leaves(batch)


def make_degenerate_photons():
    """Return a padded batch of photons whose total is massless or zero, or that have no momentum."""
    direction = np.array([0.6, 0.0, 0.8, 1.0])
    angles = 1.5e-4 * np.arange(5)
    events = [
        np.tile([1.0, 0, 0, 1], (5, 1)),  # Coincident.
        np.outer([0.3, 1.7, 2.9, 40, 900], direction),  # Collinear.
        np.outer([1e-9, 2e-9, 3e-9], direction),
        np.outer([1e6, 2e6, 3e6], direction),
        30 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles, 1 + 0 * angles]),  # Nearly collinear.
        np.tile([0, 0, 50.001, 50], (4, 1)),  # Spacelike after rounding.
        np.tile([0.0, 0, 0, 1], (4, 1)),  # At rest.
        np.zeros((4, 4)),
        np.array([[0, 0, 90.0, 90]]),
    ]
    mask = np.arange(5) < np.array([[len(event)] for event in events])
    p4 = np.zeros((*mask.shape, 4), "float32")
    p4[mask] = np.concatenate(events)
    return {"p4": p4, "pdg_id": 22 * mask.astype("int32"), "mask": mask}
