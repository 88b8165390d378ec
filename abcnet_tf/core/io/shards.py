"""Long simulations, split into seeded shards that run on all cores and can be resumed."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.discovery import SHARDS_SUFFIX
from abcnet_tf.core.io.event_files import read_events, write_events
from abcnet_tf.core.system.locking import lock_output_directory
from abcnet_tf.core.system.output_files import PathArg, check_output_path
from abcnet_tf.core.system.subprocesses import run_on_cpu_workers

#: The maximum number of events in one simulated file, which is assembled in memory.
MAX_EVENTS = 100_000_000
#: Simulates one shard from its number of events and its seed.
ShardMaker = Callable[[int, np.random.SeedSequence], Events]


def simulate_in_shards(
    make_shard: ShardMaker,
    out: PathArg,
    *,
    kind: str,
    events: int,
    seed: int,
    shard_size: int,
    settings: dict[str, Any],
    workers: int | None = None,
) -> Events:
    """Simulate `events` events into the file `out`, and return them.

    Finished shards stay in the directory `<out>.shards` until all exist, so the same call after an interruption
    simulates only the missing ones. The result does not depend on the number of `workers` (default: all cores).
    Samples of different sizes share no events, even with one seed, so a test sample is no part of a training sample.
    """
    require_event_count(events)
    check_output_path(out)
    settings = {**settings, "events": events, "seed": seed}
    directory = Path(f"{out}{SHARDS_SUFFIX}")
    sizes = np.diff([*range(0, events, shard_size), events]).tolist()
    paths = [directory / f"{index:06}.h5" for index in range(len(sizes))]
    seeds = np.random.SeedSequence([seed, events]).spawn(len(sizes))
    with lock_output_directory(directory / "settings.json", settings):
        missing = [index for index, path in enumerate(paths) if not path.exists()]
        jobs = [partial(_write_shard, make_shard, kind, paths[index], sizes[index], seeds[index]) for index in missing]
        finished_count = events - sum(sizes[index] for index in missing)
        with (
            tqdm(total=events, initial=finished_count, unit=f" {kind}", disable=None) as progress_bar,
            closing(run_on_cpu_workers(jobs, min(workers or joblib.cpu_count(), len(jobs)))) as results,
        ):
            for size in results:
                progress_bar.update(size)
        result = replace(Events.concatenate([read_events(path, kind=kind) for path in paths]), settings=settings)
        write_events(out, result, kind=kind, overwrite=False)
    shutil.rmtree(directory)
    return result


def require_event_count(events: int) -> None:
    """Raise an `InputError` unless one file may be simulated with this many events."""
    if not 1 <= events <= MAX_EVENTS:
        raise InputError(f"the number of events must be at least 1 and at most {MAX_EVENTS:,} a file, not {events:,}")


def _write_shard(make_shard: ShardMaker, kind: str, path: Path, size: int, seed: np.random.SeedSequence) -> int:
    write_events(path, make_shard(size, seed), kind=kind)
    return size
