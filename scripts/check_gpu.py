"""Check the installed package on a GPU, under either backend. It aims at ten minutes on an H100 with 16 cores.

    [KERAS_BACKEND=jax] python scripts/check_gpu.py [--trees DIRECTORY]

1. Every preset trains in float32 and in mixed precision, and gives the CPU's outputs. Under JAX, few shapes compile.
2. The paper's NRI at width 512 trains for two minutes, for a version of its Table 2.
3. Batching and the callbacks do not slow training down.
4. The tagger's rates, beside ParT's and ParticleNet's if weaver-core is installed.

Simulating decays needs TensorFlow. Without it, give a directory of train.h5, val.h5 and test.h5 of equal topologies.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from benchmarks.processes import SCRIPTS, run_command, run_module, run_process

#: The largest differences from the CPU's probabilities. Trained mass peaks magnify rounding; bfloat16 is coarse.
TOLERANCES = {"float32": 1e-3, "shipped": 1e-2, "mixed": 5e-2}
MAX_SHAPES = 32
#: The minimum rate of our training loop, as a fraction of that of bare steps on precomputed batches.
MIN_RATE_FRACTION = 0.8

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--trees", type=Path, help="decays for step 2; default: 200 topologies, simulated here")
parser.add_argument("--minutes", type=float, default=2, help="of training in step 2")
parser.add_argument("--presets", nargs="+", help="only these in step 1, such as jets/paper")
parser.add_argument("--rehearse", action="store_true", help="run without a GPU, on few events, to try the script")
parser.add_argument("--untimed", action="store_true", help="leave out steps 3 and 4, which need the card alone")
args = parser.parse_args()
os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TF_FORCE_GPU_ALLOW_GROWTH="true")  # The processes share it.
failed: list[str] = []


def print_result(passed: bool, text: str) -> None:
    print("ok    " if passed else "FAILED", text, flush=True)
    if not passed:
        failed.append(text)


def run_step(step: Callable[..., None], *arguments: str) -> None:
    """Run a step. A failure is recorded, and does not stop the other steps."""
    start = time.monotonic()
    try:
        step(*arguments)
    except ChildProcessError as error:
        print_result(False, str(error))
    print(f"      ({' '.join([step.__name__, *arguments])} took {time.monotonic() - start:.0f} s)", flush=True)


def check_preset(name: str, kind: str) -> None:
    preset_directory = tempfile.mkdtemp(dir=directory)
    run_module("on_device", "save_outputs", name, kind, preset_directory)
    (result,) = run_module(
        "on_device", "compare_outputs", name, preset_directory, CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu"
    ).parse_rows()
    print_result(
        result["difference"] <= TOLERANCES[kind], f"{name}, {kind}: within {result['difference']:.1g} of the CPU"
    )


def check_shapes() -> None:
    for result in run_module("on_device", "count_shapes", 200 if args.rehearse else 5000).parse_rows():
        print_result(
            result["shapes"] <= MAX_SHAPES, f"{result['preset']} has {result['shapes']} shapes of batch to compile"
        )


def check_training_loop() -> None:
    (result,) = run_module("on_device", "time_training_loop", 256 if args.rehearse else 50_000).parse_rows()
    print_result(
        result["fraction"] >= MIN_RATE_FRACTION,
        f"training does {result['rate']:,.0f} jets/s, {result['fraction']:.0%} of a bare loop",
    )


def time_tagger() -> None:
    options = "--scale", 0.02 if args.rehearse else 5, "--only", "jets default (train|predict) Python|weaver"
    print(run_process(sys.executable, SCRIPTS / "benchmark.py", *options).output.rpartition("\n\n")[0], flush=True)


def train_nri() -> None:
    if not args.trees and not find_spec("tensorflow"):
        print_result(False, "the NRI is not trained: simulating decays needs TensorFlow, so give --trees")
        return
    trees = args.trees or directory / "trees"
    settings = directory / "nri.json"
    out = directory / "run"
    for seed, (split, events) in enumerate(() if args.trees else {"train": 2000, "val": 10, "test": 50}.items()):
        run_command("lcag_tf", "simulate", "phasespace", trees / f"{split}.h5", "--events", events, "--seed", seed)
    settings.write_text(json.dumps({"preset": "paper", "changes": {"width": 512}}))
    run_command("lcag_tf", "train", trees, "--out", out, "--model", settings, "--minutes", args.minutes)
    run_command("lcag_tf", "evaluate", out, trees, "--out", directory / "report")
    metrics = json.loads((directory / "report" / "metrics.json").read_text())
    print(f"perfectLCAG (%) of the NRI at width 512 after {args.minutes:g} minutes, for leaves up to and including:")
    for label, name in (("argmax ", "raw_up_to_leaves"), ("decoded", "up_to_leaves")):
        print(
            label,
            *(f"{leaves}: {100 * fraction:.1f}" for leaves, fraction in metrics[name].items()),
            sep="  ",
            flush=True,
        )


start_time = time.monotonic()
(device,) = run_module("on_device", "describe_device").parse_rows()
if not device["gpus"] and not args.rehearse:
    sys.exit(f"The {device['backend']} backend sees no GPU.")
print(f"Backend {device['backend']}; compute capabilities {device['gpus']}", flush=True)
with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    directory = Path(temporary_directory)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory / "compiled"))
    # The checks mostly wait for the compiler, so they share the card with the NRI. What is timed has it alone.
    futures = [
        pool.submit(run_step, step) for step in (train_nri, check_shapes)[: 2 if device["backend"] == "jax" else 1]
    ]
    for name in args.presets or device["kinds"]:
        futures += [pool.submit(run_step, check_preset, name, kind) for kind in device["kinds"][name]]
    for future in futures:
        future.result()
    for step in () if args.untimed else (check_training_loop, time_tagger):
        run_step(step)
print(f"All took {(time.monotonic() - start_time) / 60:.1f} minutes")
sys.exit(f"{len(failed)} checks failed" if failed else 0)
