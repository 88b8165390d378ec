"""Our events in other people's formats, for the readers to be timed on."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyhepmc
import uproot

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.types import Array

#: The PDG id that is written for the root of a tree.
B_MESON = 511
#: The PDG id that is written for its other nodes.
D_MESON = 421


def write_jet_files(jets: Events, directory: Path) -> list[Path]:
    """Write the jets in JetClass's ROOT and Parquet layouts, and in EnergyFlow's."""
    root, parquet, npz = files = [directory / f"jets.{suffix}" for suffix in ("root", "parquet", "npz")]
    columns = dict(zip(("px", "py", "pz", "energy"), jets.particles["p4"].T.copy(), strict=True))
    columns["pid"] = jets.particles["pdg_id"]
    table = {f"part_{name}": ak.unflatten(column, jets.counts) for name, column in columns.items()}
    table["label"] = jets.per_event["label"]
    with uproot.recreate(root) as file:
        file.mktree("tree", table)
    ak.to_parquet(ak.Array(table), parquet)
    padded = jets.padded()
    p4 = padded["p4"]
    flow = [kinematics.compute_pt(p4), kinematics.compute_eta(p4), np.arctan2(p4[..., 1], p4[..., 0]), padded["pdg_id"]]
    np.savez_compressed(npz, X=np.stack(flow, axis=-1) * padded["mask"][..., None], y=padded["label"])
    return files


def write_tree_files(decays: Events, directory: Path) -> list[Path]:
    """Write B decays as Zenodo's pair of arrays, and as HepMC 3 events that hold nothing but the tree."""
    leaves, hepmc = files = [directory / "leaves.npy", directory / "decays.hepmc"]
    padded = decays.padded()
    np.save(leaves, padded["p4"])
    np.save(directory / "lcas.npy", np.maximum(padded["lcag"], 0))
    with pyhepmc.open(hepmc, "w") as writer:
        for count, p4, ids, lcag in zip(decays.counts, padded["p4"], padded["pdg_id"], padded["lcag"], strict=True):
            event = pyhepmc.GenEvent()
            _add_particle(event, B_MESON, p4[:count], ids[:count], lcag[:count, :count])
            writer.write(event)
    return files


def _add_particle(event: Any, pdg_id: int, p4: Array, ids: Array, lcag: Array) -> Any:
    """Return the common ancestor of these leaves, and add its decay to `event`."""
    if len(p4) == 1:
        return pyhepmc.GenParticle(p4[0].tolist(), int(ids[0]), 1)
    particle = pyhepmc.GenParticle(p4.sum(axis=0).tolist(), pdg_id, 2)
    vertex = pyhepmc.GenVertex()
    vertex.add_particle_in(particle)
    event.add_vertex(vertex)
    for child in np.unique(lcag < lcag.max(), axis=0):
        vertex.add_particle_out(_add_particle(event, D_MESON, p4[child], ids[child], lcag[np.ix_(child, child)]))
    return particle
