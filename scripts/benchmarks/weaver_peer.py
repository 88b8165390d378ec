"""Time weaver-core's ParT or ParticleNet at its published size:  weaver_peer NAME DIRECTORY SECONDS

Batches are made beforehand, each padded to its own largest jet. They are in the file's order, as weaver has them; the
"sorted" row has jets of like size together, as we do. On a GPU, the model computes in bfloat16, and each
row is the best of several batch sizes, with and without `torch.compile`.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from weaver.nn.model.ParticleNet import ParticleNet
from weaver.nn.model.ParticleTransformer import ParticleTransformer

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.io.event_files import read_events
from benchmarks.cases import Row, get_peak_memory

FEATURES = 13
GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BATCH_SIZES = (512, 2048) if GPU else (64,)
MODELS = {
    "ParT": partial(ParticleTransformer, FEATURES, 2),
    "ParticleNet": partial(
        ParticleNet,
        FEATURES,
        2,
        [(16, (width,) * 3) for width in (64, 128, 256)],
        [(256, 0.1)],
        use_fusion=False,
        trim=False,
    ),
}


def make_tensors(name: str, jets: Events) -> tuple[Any, ...]:
    """A model's three inputs, and the labels. The features' values do not change the time."""
    batch = jets.padded(width=17)  # ParticleNet needs more slots than neighbours, so it must not trim them.
    p4 = batch["p4"].transpose(0, 2, 1)
    points = np.stack([kinematics.compute_eta(batch["p4"]), np.arctan2(p4[:, 1], p4[:, 0])], axis=1)
    features = np.random.default_rng(0).standard_normal((len(p4), FEATURES, p4.shape[2]))
    inputs = [*((features, p4) if name == "ParT" else (points, features)), batch["mask"][:, None]]
    floats = [torch.tensor(array, dtype=torch.float32, device=DEVICE).contiguous() for array in inputs]
    return *floats, torch.tensor(batch["label"], dtype=torch.int64, device=DEVICE)


def predict_batch(model: Any, batch: tuple[Any, ...]) -> None:
    *inputs, _ = batch
    with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
        model(*inputs).cpu()


def train_on_batch(model: Any, optimizer: Any, batch: tuple[Any, ...]) -> None:
    *inputs, labels = batch
    optimizer.zero_grad()
    with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
        loss = torch.nn.functional.cross_entropy(model(*inputs), labels)
    loss.backward()
    optimizer.step()
    loss.item()


def measure_rate(step: Callable[[Any], None], batches: list[tuple[Any, ...]], seconds: float) -> float:
    for batch in batches[: 8 if GPU else 1]:  # Warm up; a compiled model needs several shapes to make them dynamic.
        step(batch)
    start = time.perf_counter()
    jet_count = 0
    for steps, batch in enumerate(cycle(batches), start=1):
        step(batch)
        jet_count += len(batch[-1])
        if steps > 1 and time.perf_counter() - start > seconds:
            break
    return jet_count / (time.perf_counter() - start)


torch.set_num_threads(len(os.sched_getaffinity(0)))
name, directory, seconds = sys.argv[1:]
jets = read_events(Path(directory, "jets.h5"), kind="jets")
model = MODELS[name]().to(DEVICE)
label = f"{name} on the GPU" if GPU else name


def time_job(job: str, step: Callable[[Any], None], size: int, *, by_size: bool = False) -> Row:
    model.train(job == "train")
    order = np.argsort(jets.counts, kind="stable") if by_size else np.arange(len(jets))
    groups = [order[start : start + size] for start in range(0, len(jets), size)]
    batches = [
        make_tensors(name, jets[groups[index]]) for index in np.random.default_rng(0).permutation(len(groups))[:100]
    ]
    result = measure_rate(step, batches, float(seconds))
    return {
        "task": "jets",
        "model": label + " sorted" * by_size,
        "job": job,
        "rate": result,
        "memory": get_peak_memory(),
    }


variants = [model, torch.compile(model, dynamic=True)] if GPU else [model]
optimizer = torch.optim.AdamW(model.parameters())


def time_best_variant(job: str, *, by_size: bool = False) -> Row:
    steps = [
        partial(train_on_batch, one, optimizer) if job == "train" else partial(predict_batch, one) for one in variants
    ]
    rows = [time_job(job, step, size, by_size=by_size) for step in steps for size in BATCH_SIZES]
    return max(rows, key=lambda row: row["rate"])


single_jet = time_job("predict one", partial(predict_batch, model), 1)
print(
    json.dumps(
        [
            single_jet,
            time_best_variant("predict", by_size=True),
            time_best_variant("predict"),
            time_best_variant("train"),
        ]
    )
)
