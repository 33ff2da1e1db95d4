"""torch.compile with hone, beside hone's own module and Inductor at its best, on one thread.

Every second input is a sample to tune on, and the others are timed and checked.
"""

import argparse
import copy
import inspect
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hone
import numpy as np
import torch
import transformers

Feed = dict[str, Any]
Engine = Callable[[Feed], Any]

INDUCTOR = {"freezing": True, "max_autotune": True, "cpp_wrapper": True}
TARGET = "llvm -num-cores=1"


def network_of(name: str) -> Any:
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(name).architectures[0])
    return kind.from_pretrained(name, dtype=torch.float32).eval()


def feeds_in(folder: Path, network: Any) -> list[Feed]:
    """An only input may have any name."""
    first = next(iter(inspect.signature(network.forward).parameters))
    runs = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
    return [
        {name if len(run) > 1 else first: torch.from_numpy(x) for name, x in run.items()}
        for run in runs
    ]


def compiled(network: Any, **arguments: Any) -> Engine:
    function = torch.compile(copy.deepcopy(network), **arguments)
    return lambda feed: function(**feed)[0]


def own_module(network: Any, example: Feed, **records: Any) -> Engine:
    model = hone.load(torch.export.export(network, (), example))
    module = hone.compile(model, TARGET, **records)
    return lambda feed: module.run({name: x.numpy() for name, x in feed.items()})[0]


def seconds_of(engine: Engine, feeds: list[Feed]) -> float:
    engine(feeds[0])
    start = time.perf_counter()
    for feed in feeds:
        engine(feed)
    return (time.perf_counter() - start) / len(feeds)


def report(
    title: str, ours: Engine, others: dict[str, Engine], feeds: list[Feed], rounds: int
) -> None:
    ratios: dict[str, list[float]] = {name: [] for name in others}
    for _ in range(rounds):
        seconds = seconds_of(ours, feeds)
        for name, engine in others.items():
            ratios[name].append(seconds_of(engine, feeds) / seconds)
    exact = [others["eager"](feed) for feed in feeds]
    error = max(float((ours(x) - y).norm() / y.norm()) for x, y in zip(feeds, exact, strict=True))
    columns = ", ".join(f"{name} {statistics.median(own):.3f}" for name, own in ratios.items())
    print(f"{title}: {seconds * 1e3:.1f} ms, error {error:.1e}; times over that: {columns}")


def compare(network: Any, feeds: list[Feed], arguments: argparse.Namespace) -> None:
    samples, timed = feeds[::2], feeds[1::2][:4]
    peers = {
        "eager": lambda feed: network(**feed)[0],
        "Inductor": compiled(network, options=INDUCTOR),
    }
    untuned = {"module": own_module(network, timed[0]), **peers}
    report("untuned", compiled(network, backend="hone"), untuned, timed, arguments.rounds)

    options = {"database": "tuning.db", "max_error": arguments.max_error}
    ours = compiled(network, backend="hone", options=options)
    hone.tune_compiled(lambda **feed: ours(feed), samples, arguments.time_budget)
    tuned = {"module": own_module(network, timed[0], **options), **peers}
    report(f"under {arguments.max_error:g}", ours, tuned, timed, arguments.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on the Hugging Face Hub")
    parser.add_argument("inputs", type=Path, help="a folder of .npz files of one shape")
    parser.add_argument("--max-error", type=float, default=3e-3)
    parser.add_argument("--time-budget", default="2m")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    network = network_of(arguments.model)
    feeds = feeds_in(arguments.inputs, network)
    if len(feeds) < 2:
        parser.error(f"{arguments.inputs} needs at least two .npz files")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        os.chdir(folder)
        os.environ["HONE_CACHE_DIR"] = os.environ["XDG_DATA_HOME"] = folder
        compare(network, feeds, arguments)


if __name__ == "__main__":
    main()
