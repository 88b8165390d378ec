"""A file of measured decays, from any generator."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.shards import simulate_in_shards
from abcnet_tf.core.system.output_files import PathArg
from lcag_tf.simulate.b_detector import BDetector

#: Yields results of `find_leaves` indefinitely, given the required number of trees and the source of random numbers.
type DecayGenerator = Callable[[int, np.random.Generator], Iterator[Events]]

log = logging.getLogger(__name__)

_SHARD_SIZE = 50_000
#: Below this acceptance, whole modes may be missing. That of Pythia's B decays is 93% with the default leaf counts.
_WARNING_ACCEPTANCE = 0.9
#: The minimum acceptance, which is enforced after `_MIN_GENERATED_COUNT` decays.
_MIN_ACCEPTANCE = 1e-3
_MIN_GENERATED_COUNT = 20_000


def simulate_sample(
    generator: DecayGenerator,
    detector: BDetector,
    output_path: PathArg,
    *,
    events: int,
    seed: int,
    settings: dict[str, Any],
    workers: int | None,
) -> Events:
    """Pass a generator's decays through a detector, and write them.

    Args:
        generator: The source of decays.
        detector: Measures and selects them.
        output_path: The HDF5 file to write.
        events: The number of trees after the selection.
        seed: The seed of all random numbers.
        settings: The generator's settings, to store in the file.
        workers: The number of processes, or None for one per core.

    Returns:
        The simulated events.
    """
    return simulate_in_shards(
        partial(_simulate_shard, generator, detector),
        output_path,
        kind="trees",
        events=events,
        seed=seed,
        shard_size=_SHARD_SIZE,
        settings={**settings, **asdict(detector)},
        workers=1 if events <= _SHARD_SIZE else workers,
    )


def _simulate_shard(
    generator: DecayGenerator, detector: BDetector, tree_count: int, seed: np.random.SeedSequence
) -> Events:
    decay_rng, detector_rng = np.random.default_rng(seed).spawn(2)
    decays = generator(tree_count, decay_rng)
    parts = []
    generated_count = 0
    accepted_count = 0
    selection = f"{detector.min_leaves} to {detector.max_leaves} leaves"
    while accepted_count < tree_count:
        if generated_count >= _MIN_GENERATED_COUNT and accepted_count < _MIN_ACCEPTANCE * generated_count:
            raise InputError(
                f"only {accepted_count} of {generated_count:,} decays have {selection}; "
                "change --min-leaves or --max-leaves"
            )
        leaves = next(decays)
        accepted = detector.measure_decays(leaves, detector_rng)
        parts.append(accepted)
        generated_count += len(leaves)
        accepted_count += len(accepted)
    if (acceptance := accepted_count / generated_count) < _WARNING_ACCEPTANCE:
        log.warning("Rejected %.0f%% of the decays, which do not have %s.", 100 * (1 - acceptance), selection)
    return Events.concatenate(parts)[:tree_count]
