"""Compares operators that are written in hone.te with Numba and MetaSchedule.

It also tunes a product in the search space of docs/guides/own-operator.md, against the built-in
rules. It needs the Python package that scripts/test builds.
"""

import argparse
import random
import re
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import hone
import numpy as np
from numba import njit

from peers import engines, metaschedule_job, published, report
from peers.workloads import Array, Workload

THREADS = 1
TARGET = f"llvm -num-cores={THREADS}"
GUIDE = Path(__file__).parents[2] / "docs/guides/own-operator.md"


# Each of these takes hone's te or TVM's.
def min_plus(te: Any, a: Any, b: Any) -> Any:
    k = te.reduce_axis((0, a.shape[1]))
    return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.min(a[i, k] + b[k, j], axis=k))


def distances(te: Any, a: Any, b: Any) -> Any:
    k = te.reduce_axis((0, a.shape[1]))
    shape = (a.shape[0], b.shape[0])
    squares = te.compute(
        shape,
        lambda i, j: te.sum((a[i, k] - b[j, k]) * (a[i, k] - b[j, k]), axis=k),
        name="squares",
    )
    return te.compute(shape, lambda i, j: te.sqrt(squares[i, j]))


def stencil(te: Any, a: Any) -> Any:
    """The Laplacian of the fourth order, which leaves a margin of 2."""

    def point(i: Any, j: Any) -> Any:
        near = a[i + 1, j + 2] + a[i + 3, j + 2] + a[i + 2, j + 1] + a[i + 2, j + 3]
        far = a[i, j + 2] + a[i + 4, j + 2] + a[i + 2, j] + a[i + 2, j + 4]
        return near * 16.0 - far - a[i + 2, j + 2] * 60.0

    return te.compute((a.shape[0] - 4, a.shape[1] - 4), point)


def product(te: Any, a: Any, b: Any) -> Any:
    k = te.reduce_axis((0, a.shape[1]))
    return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k))


def min_plus_loops(a: Array, b: Array, out: Array) -> None:
    """Numba does not vectorize a minimum of floats, and is fastest with the terms innermost."""
    columns = np.ascontiguousarray(b.T)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            least = np.finfo(np.float32).max
            for k in range(a.shape[1]):
                least = min(least, a[i, k] + columns[j, k])
            out[i, j] = least


def distances_loops(a: Array, b: Array, out: Array) -> None:
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += (a[i, k] - b[j, k]) * (a[i, k] - b[j, k])
            out[i, j] = np.sqrt(total)


def stencil_loops(a: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            near = a[i + 1, j + 2] + a[i + 3, j + 2] + a[i + 2, j + 1] + a[i + 2, j + 3]
            far = a[i, j + 2] + a[i + 4, j + 2] + a[i + 2, j] + a[i + 2, j + 4]
            out[i, j] = near * np.float32(16) - far - a[i + 2, j + 2] * np.float32(60)


def stencil_in_numpy(a: Array) -> Array:
    weights = np.zeros((5, 5))
    weights[2] = [-1, 16, -30, 16, -1]
    windows = np.lib.stride_tricks.sliding_window_view(a, (5, 5))
    return np.asarray(np.einsum("ijrs,rs->ij", windows, weights + weights.T))


@dataclass(frozen=True)
class Operator:
    shapes: list[tuple[int, int]]
    define: Callable[..., Any]
    in_numpy: Callable[..., Any]
    loops: Callable[..., None] | None = None


OPERATORS = {
    "Min-plus product": Operator(
        [(512, 256), (256, 384)],
        min_plus,
        lambda a, b: [(row[:, None] + b).min(0) for row in a],
        min_plus_loops,
    ),
    "Pairwise distances": Operator(
        [(512, 128), (384, 128)],
        distances,
        lambda a, b: [np.linalg.norm(row - b, axis=1) for row in a],
        distances_loops,
    ),
    "Stencil of 9 points": Operator([(516, 516)], stencil, stencil_in_numpy, stencil_loops),
}
PRODUCT = Operator([(512, 256), (256, 384)], product, np.matmul)


class Contest:
    """The engines of one operator, each of which has matched NumPy."""

    def __init__(self, operator: Operator, folder: Path) -> None:
        draw = np.random.default_rng(0).random
        self.inputs = {f"x{i}": draw(shape, np.float32) for i, shape in enumerate(operator.shapes)}
        self.wanted = np.asarray(operator.in_numpy(*self.inputs.values()))
        self.workload = Workload(folder.name, folder, self.inputs, folder / "module.json")
        tensors = [hone.te.placeholder(x.shape, name=name) for name, x in self.inputs.items()]
        self.model = hone.te.create_model(tensors, [operator.define(hone.te, *tensors)])
        self.tasks = hone.extract_tasks(self.model, TARGET)
        self.calls: dict[str, published.Call] = {}

    def enter(self, name: str, result: Array, call: published.Call) -> None:
        np.testing.assert_allclose(result, self.wanted, rtol=1e-4, atol=1e-4, err_msg=name)
        self.calls[name] = call

    def enter_hone(self, name: str, **options: Any) -> None:
        path = self.workload.folder / "hone.tar"
        hone.compile(self.model, TARGET, **options).save(path)
        package = engines.HonePackage(self.workload, path)
        self.enter(name, package()[0], package)

    def tune(self, name: str, seconds: float, **options: Any) -> hone.Database:
        path = self.workload.folder / f"{name}.db"
        return hone.tune_tasks(self.tasks, path, time_budget=seconds, **options)

    def times_over(self, first: str) -> tuple[float, dict[str, float]]:
        """The seconds of one engine, and those of each over that."""
        repeats = round(
            published.SAMPLE_SECONDS / published.seconds_per_call(self.calls[first], 3, THREADS)
        )
        order = random.Random(0)
        rounds = [
            {
                name: published.seconds_per_call(self.calls[name], repeats + 1, THREADS)
                for name in order.sample(list(self.calls), len(self.calls))
            }
            for _ in range(published.ROUNDS)
        ]
        return statistics.median(times[first] for times in rounds), {
            name: statistics.median(times[name] / times[first] for times in rounds)
            for name in self.calls
        }


def save_for_tvm(operator: Operator, path: Path) -> None:
    import tvm

    builder = tvm.relax.BlockBuilder()
    inputs = [
        tvm.relax.Var(f"x{i}", tvm.relax.TensorType(shape, "float32"))
        for i, shape in enumerate(operator.shapes)
    ]
    with builder.function("main", inputs):
        result = builder.emit_te(lambda *xs: operator.define(tvm.te, *xs), *inputs)
        builder.emit_func_output(result)
    path.write_text(tvm.ir.save_json(builder.get()))


def against_peers(name: str, seconds: float, folder: Path) -> list[str]:
    operator = OPERATORS[name]
    contest = Contest(operator, folder)
    contest.enter_hone("hone", database=contest.tune("hone", seconds), require_tuned=True)
    contest.enter_hone("Untuned")
    loops, out = njit(fastmath=True)(operator.loops), np.empty(contest.wanted.shape, np.float32)
    loops(*contest.inputs.values(), out)
    contest.enter("Numba", out, lambda: loops(*contest.inputs.values(), out))
    save_for_tvm(operator, contest.workload.path)
    if library := metaschedule_job.tune(contest.workload, THREADS, seconds):
        engine = engines.meta_schedule(contest.workload, library)
        contest.enter("MetaSchedule", engine()[0], engine)
    own, ratios = contest.times_over("hone")
    figures = [f"{ratios[peer]:.2f}" for peer in ("Untuned", "Numba", "MetaSchedule")]
    return [name, f"{1e6 * own:.0f}", *figures, metaschedule_job.describe(contest.workload)]


def space_against_rules(seconds: float, folder: Path) -> float:
    """The time of the best schedule in the guide's space, over that of the rules' best."""
    names: dict[str, Any] = {}
    exec(re.findall(r'title="space.py"\n(.*?)```', GUIDE.read_text(), re.DOTALL)[0], names)
    contest = Contest(PRODUCT, folder)
    contest.enter_hone("rules", database=contest.tune("rules", seconds))
    trials: list[hone.Trial] = []
    contest.tune("space", seconds, space=names["product_space"], on_trial=trials.append)
    # The record may still be the default schedule, which is of the rules.
    own = [trial for trial in trials if "choose own." in trial.trace and trial.outcome == "timed"]
    schedule = hone.Schedule(contest.tasks[0])
    schedule.apply(max(own, key=lambda trial: trial.speedup).trace)
    contest.enter_hone("space", schedules=[schedule])
    return contest.times_over("rules")[1]["space"]


def main() -> None:
    parser = argparse.ArgumentParser("bench/compare --own", description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of tuning, for each engine")
    seconds = parser.parse_args().seconds
    metaschedule_job.set_threads(THREADS)
    rows = []
    for name in OPERATORS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(against_peers(name, seconds, Path(folder)))
    print(", ".join(f"{name} {version(name)}" for name in ("numba", "apache-tvm")))
    heads = ["Operator", "hone, µs", "Over untuned", "Numba", "MetaSchedule", "MetaSchedule's job"]
    print(report.table(heads, rows))
    with tempfile.TemporaryDirectory() as folder:
        ratio = space_against_rules(seconds, Path(folder))
    print(f"The guide's space takes {ratio:.2f} times as long as the built-in rules.")


if __name__ == "__main__":
    main()
