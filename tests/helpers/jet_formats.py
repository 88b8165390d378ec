"""The same jets written in every format, by the formats' own libraries."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import awkward as ak
import h5py
import numpy as np
import uproot

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.io.event_files import write_events
from abcnet_tf.readers.reading import Reading

JETS_PER_EVENT = 4
ROWS_PER_BASKET = 5000


def convert_to_detector_types(jets):
    """Replace the ids by those of a detector's five particle types, which is all that some formats can hold."""
    ids = jets.particles["pdg_id"]
    conditions = [np.isin(np.abs(ids), [11, 13, 22]), np.isin(np.abs(ids), [130, 2112])]
    type_ids = np.select(conditions, [ids, 130], 211 * np.sign(ids)).astype(np.int32)
    return Events(jets.counts, {"p4": jets.particles["p4"], "pdg_id": type_ids}, {"label": jets.per_event["label"]})


def replace_particle_columns(events, **columns):
    return replace(events, particles={**events.particles, **columns})


def assert_same_jets(actual, expected):
    np.testing.assert_array_equal(actual.counts, expected.counts)
    np.testing.assert_allclose(actual.particles["p4"], expected.particles["p4"], rtol=1e-5, atol=1e-4)
    np.testing.assert_array_equal(actual.particles["pdg_id"], expected.particles["pdg_id"])
    np.testing.assert_array_equal(actual.per_event["label"], expected.per_event["label"])


def make_flat_columns(jets):
    px, py, pz, energy = jets.particles["p4"].astype(np.float64).T
    ids = jets.particles["pdg_id"]
    pt = np.hypot(px, py)
    floats = {"px": px, "py": py, "pz": pz, "energy": energy, "pt": pt, "mass": 0 * pt}
    floats |= {"eta": np.arcsinh(pz / pt), "phi": np.arctan2(py, px)}
    charge = np.select([np.isin(np.abs(ids), [11, 13]), np.abs(ids) == 211], [-np.sign(ids), np.sign(ids)], 0)
    integers = {"pid": ids, "charge": charge.astype(np.int32)}
    return {name: column.astype(np.float32) for name, column in floats.items()} | integers


def make_list_columns(jets, names=("px", "py", "pz", "energy", "pid")):
    columns = make_flat_columns(jets)
    return {name: ak.unflatten(columns[name], jets.counts) for name in names}


def make_jetclass_columns(jets):
    columns = make_flat_columns(jets)
    type_ids = {"Photon": 22, "NeutralHadron": 130, "ChargedHadron": 211, "Electron": 11, "Muon": 13}
    flags = {f"is{name}": np.abs(columns["pid"]) == pdg_id for name, pdg_id in type_ids.items()}
    selected = {name: columns[name] for name in ("px", "py", "pz", "energy", "charge")} | flags
    labels = jets.per_event["label"]
    lists = {f"part_{name}": ak.unflatten(column, jets.counts) for name, column in selected.items()}
    return lists | {"label_gluon": labels == 0, "label_quark": labels == 1}


CUSTOM_READING = Reading(
    columns={"pt": "trk pT [GeV]", "eta": "η", "phi": "phi()", "pdg_id": "kind", "label": "is quark"}
)


def make_custom_columns(jets):
    lists = make_list_columns(jets, ("pt", "eta", "phi", "pid"))
    by_role = lists | {"pdg_id": lists["pid"], "label": jets.per_event["label"].astype(float)}
    return {name: by_role[role] for role, name in CUSTOM_READING.columns.items()}


def _group_into_events(jets):
    """Return each event's numbers of jets and of particles, and a particle order that mixes each event's jets."""
    event_of_jet = np.arange(len(jets)) // JETS_PER_EVENT
    event_of_particle = np.repeat(event_of_jet, jets.counts)
    order = np.lexsort((np.random.default_rng(0).random(len(event_of_particle)), event_of_particle))
    return np.bincount(event_of_jet), np.bincount(event_of_particle, minlength=event_of_jet[-1] + 1), order


def make_pfnano_columns(jets):
    flat = make_flat_columns(jets)
    jet_counts, particle_counts, order = _group_into_events(jets)
    roles = {"pt": "pt", "eta": "eta", "phi": "phi", "mass": "mass", "pdgId": "pid"}
    columns = {f"PFCands_{name}": ak.unflatten(flat[role][order], particle_counts) for name, role in roles.items()}
    candidate_indices = np.argsort(order) - np.repeat(np.cumsum(particle_counts) - particle_counts, particle_counts)
    links = {"pFCandsIdx": candidate_indices, "jetIdx": jets.event_of_particle % JETS_PER_EVENT}
    columns |= {f"JetPFCands_{name}": ak.unflatten(rows.astype("i4"), particle_counts) for name, rows in links.items()}
    return columns | {
        "Jet_pt": ak.unflatten(np.hypot(*jets.sum_per_event(jets.particles["p4"])[:, :2].T), jet_counts),
        "Jet_partonFlavour": ak.unflatten(np.where(jets.per_event["label"], -2, 21), jet_counts),
        "event": np.arange(len(jet_counts), dtype=np.uint64) + 2**63,
    }


def make_delphes_columns(jets):
    """As from Delphes's standard cards: tracks, photons and neutral hadrons separately, the last two without ids."""
    flat = make_flat_columns(jets)
    jet_counts, particle_counts, order = _group_into_events(jets)
    unique_ids = np.arange(len(order)) - np.repeat(np.cumsum(particle_counts) - particle_counts, particle_counts) + 1
    common_fields = {"fUniqueID": unique_ids.astype(np.uint32), "Eta": flat["eta"], "Phi": flat["phi"]}
    tower_fields = {"ET": flat["pt"]}
    track_fields = {"PT": flat["pt"], "PID": flat["pid"], "Charge": flat["charge"]}

    def make_collection(is_selected, fields):
        records = ak.zip({name: column[order] for name, column in (common_fields | fields).items()})
        return ak.unflatten(records, particle_counts)[ak.unflatten(is_selected[order], particle_counts)]

    refs = ak.zip({"refs": ak.unflatten(unique_ids.astype(np.int32), jets.counts)}, depth_limit=1)
    flavour = np.where(jets.per_event["label"], 1, 21)
    jet_fields = {"Flavor": flavour, "FlavorPhys": flavour, "Constituents": refs}
    return {
        "EFlowTrack": make_collection(flat["charge"] != 0, track_fields),
        "EFlowPhoton": make_collection(flat["pid"] == 22, tower_fields),
        "EFlowNeutralHadron": make_collection(flat["pid"] == 130, tower_fields),
        "Jet": ak.unflatten(ak.zip(jet_fields, depth_limit=1), jet_counts),
    }


def make_original_datasets(jets):
    """Return `data`, `global` and `pid` as the original ABCNet's users would compute them."""
    flat = make_flat_columns(jets)
    px, py, pz, _ = jets.sum_per_event(jets.particles["p4"]).T
    jet_pt = np.hypot(px, py)
    delta_eta = flat["eta"] - np.arcsinh(pz / jet_pt)[jets.event_of_particle]
    delta_phi = np.angle(np.exp(1j * (flat["phi"] - np.arctan2(py, px)[jets.event_of_particle])))
    features = [delta_eta, delta_phi, np.log(flat["pt"]), np.hypot(delta_eta, delta_phi), flat["charge"]]
    data = Events(jets.counts, {"data": np.stack(features, axis=1).astype(np.float32)}).padded()["data"]
    return {"data": data, "global": np.stack([np.log(jet_pt), jets.counts], axis=1), "pid": jets.per_event["label"]}


def write_root(path, columns, *, tree="tree", rntuple=False, basket_rows=ROWS_PER_BASKET, update=False):
    with (
        path.open("r+b" if update else "w+b") as stream,
        (uproot.update if update else uproot.recreate)(stream) as file,
    ):
        create_tree = file.mkrntuple if rntuple else file.mktree
        writer = create_tree(tree, {name: column[:basket_rows] for name, column in columns.items()})
        for start in range(basket_rows, len(next(iter(columns.values()))), basket_rows):
            writer.extend({name: column[start : start + basket_rows] for name, column in columns.items()})
    return path


def write_parquet(path, columns, **options):
    ak.to_parquet(ak.Array(columns), path, **options)
    return path


def write_table(path, jets, **columns):
    """Write the jets' momenta and ids as Parquet, with `columns` in place of their labels."""
    return write_parquet(path, make_list_columns(jets) | columns)


def write_jets(path, jets):
    write_events(path, jets, kind="jets")
    return path


def write_energyflow(path, jets, **arrays):
    flat = make_flat_columns(jets)
    rows = np.stack([flat[name] for name in ("pt", "eta", "phi", "pid")], axis=1)
    defaults = {"X": Events(jets.counts, {"X": rows}).padded()["X"], "y": jets.per_event["label"]}
    with path.open("wb") as stream:
        np.savez_compressed(stream, **defaults | arrays)
    return path


def write_hdf5(path, compression=None, **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, compression=compression)
    return path


class Format(NamedTuple):
    """A function that writes jets to a path, and the options that read them back."""

    write_file: Callable
    reading: Reading | None = None


FORMATS = {
    "Our HDF5": Format(write_jets),
    "EnergyFlow .npz": Format(write_energyflow),
    "JetClass, ROOT": Format(lambda path, jets: write_root(path, make_jetclass_columns(jets))),
    "JetClass, Parquet": Format(lambda path, jets: write_parquet(path, make_jetclass_columns(jets))),
    "PFNano, TTree": Format(lambda path, jets: write_root(path, make_pfnano_columns(jets), tree="Events")),
    "PFNano, RNTuple": Format(lambda path, jets: write_root(path, make_pfnano_columns(jets), rntuple=True)),
    "Delphes, RNTuple": Format(
        lambda path, jets: write_root(path, make_delphes_columns(jets), rntuple=True),
        Reading(columns={"flavour": "Jet.FlavorPhys"}),
    ),
    "Custom columns, Parquet": Format(
        lambda path, jets: write_parquet(path, make_custom_columns(jets)), CUSTOM_READING
    ),
}
