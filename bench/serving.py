"""A session under one caller for each core, beside ONNX Runtime's, and its first wait.

It also times the same runs through hone's provider for ONNX Runtime.

Run it after scripts/test:
PYTHONPATH=build/python build/venv/bin/python bench/serving.py MODEL INPUTS
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import hone
import numpy as np
import onnxruntime
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

PROVIDER = "HoneExecutionProvider"


def seconds_to_serve(session: Any, feeds: list[Feed], callers: int) -> float:
    with ThreadPoolExecutor(callers) as pool:
        start = time.perf_counter()
        list(pool.map(lambda feed: session.run(None, feed), feeds))
        return time.perf_counter() - start


def compare(model: Path, feeds: list[Feed], rounds: int) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    start = time.perf_counter()
    ours = hone.InferenceSession(model, options)
    seconds_to_serve(ours, feeds, 1)
    first_pass = time.perf_counter() - start
    ours.wait()
    wait = first_pass - seconds_to_serve(ours, feeds, 1)
    theirs = onnxruntime.InferenceSession(model, options)
    onnxruntime.register_execution_provider_library(PROVIDER, hone.provider_library())
    provided = onnxruntime.InferenceSession(model, options, [(PROVIDER, {"threads": "1"})])
    for session, feed in itertools.product((ours, provided), feeds):
        for got, want in zip(session.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-2 * np.abs(want).max(initial=0))
    callers = len(os.sched_getaffinity(0))
    speedup = statistics.median(
        seconds_to_serve(theirs, feeds, callers) / seconds_to_serve(ours, feeds, callers)
        for _ in range(rounds)
    )
    cost = statistics.median(
        seconds_to_serve(provided, feeds, 1) / seconds_to_serve(ours, feeds, 1)
        for _ in range(rounds)
    )
    return (
        f"{speedup:.2f} over ONNX Runtime with {callers} callers, after a wait of {wait:.1f} s; "
        f"the provider takes {cost:.3f} times as long"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, help="a folder with one .npz file for each run")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    feeds = [dict(np.load(path)) for path in sorted(arguments.inputs.glob("*.npz"))]
    if not feeds:
        parser.error(f"{arguments.inputs} has no .npz file")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["HONE_CACHE_DIR"] = os.environ["XDG_DATA_HOME"] = cache
        print(f"{arguments.model.name}: {compare(arguments.model, feeds, arguments.rounds)}")


if __name__ == "__main__":
    main()
