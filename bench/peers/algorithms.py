"""Compares hone's algorithms with ONNX Runtime's, at one size and at ten times that.

They are the operators whose cost a plain loop nest would make quadratic. None is tuned.
"""

import argparse
import statistics
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx

from peers import engines, hone_job, published, report
from peers.workloads import Array, Workload

THREADS = 1
HEADER = '<ir_version: 10, opset_import: ["": 19]>\n'
RANDOM = np.random.default_rng(0)

Case = tuple[str, dict[str, Array]]
"""The nodes in ONNX's text syntax, which write y, and their inputs."""


def floats(*shape: int) -> Array:
    return RANDOM.standard_normal(shape, np.float32)


def top_k(rows: int, columns: int, k: int) -> Case:
    nodes = f"k = Constant<value_ints = [{k}]>()  y, positions = TopK(x, k)"
    return nodes, {"x": floats(rows, columns)}


def scatter_elements(size: int) -> Case:
    inputs = {"x": floats(size), "at": RANDOM.integers(size, size=size), "new": floats(size)}
    return 'y = ScatterElements<reduction = "add">(x, at, new)', inputs


def scatter_rows(rows: int) -> Case:
    at = RANDOM.permutation(rows)[: rows // 2, None]
    inputs = {"x": floats(rows, 64), "at": at, "new": floats(len(at), 64)}
    return "y = ScatterND(x, at, new)", inputs


def suppression(boxes: int) -> Case:
    corners = RANDOM.random((1, boxes, 2), np.float32)
    nodes = """most = Constant<value_ints = [100]>()  overlap = Constant<value_floats = [0.5]>()
               y = NonMaxSuppression(boxes, scores, most, overlap)"""
    whole = np.concatenate([corners, corners + 0.2], -1)
    return nodes, {"boxes": whole, "scores": floats(1, 10, boxes)}


def short_time_transform(samples: int) -> Case:
    nodes = """hop = Constant<value_int = 160>()  size = Constant<value_int = 512>()
               y = STFT(x, hop, "", size)"""
    return nodes, {"x": floats(1, samples, 1)}


def max_pool(window: int) -> Case:
    return f"y = MaxPool<kernel_shape = [{window}]>(x)", {"x": floats(1, 16, 10 * window)}


# Each takes the factor of its size.
CASES: dict[str, Callable[[int], Case]] = {
    "TopK, 100 of 30,000": lambda times: top_k(1, 30_000 * times, 100 * times),
    "TopK, 5 of 1,000 in 64 rows": lambda times: top_k(64, 1000 * times, 5),
    "TopK, all of 10,000": lambda times: top_k(1, 10_000 * times, 10_000 * times),
    "Unique of 10,000": lambda times: ("y = Unique(x)", {"x": floats(10_000 * times).round(2)}),
    "NonZero of 100,000": lambda times: ("y = NonZero(x)", {"x": floats(100_000 * times) > 1}),
    "ScatterElements, adding 10,000": lambda times: scatter_elements(10_000 * times),
    "ScatterND, 500 rows into 1,000": lambda times: scatter_rows(1000 * times),
    "NonMaxSuppression, 2,000 boxes": lambda times: suppression(2000 * times),
    "DFT of 4,096": lambda times: ("y = DFT(x)", {"x": floats(1, 4096 * times, 1)}),
    "STFT of 16,000": lambda times: short_time_transform(16_000 * times),
    "MaxPool, 100 along 1,000": lambda times: max_pool(100 * times),
}


def workload_of(case: Case, folder: Path) -> Workload:
    nodes, inputs = case
    model = onnx.parser.parse_model(f"{HEADER}algorithm () => (y) {{ {nodes} }}")
    for name, array in inputs.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, array.shape))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    return Workload(folder.name, folder, inputs, folder / "model.onnx")


def measure(workload: Workload) -> tuple[float, float]:
    """hone's seconds, and its speed-up."""
    package = workload.folder / "hone.tar"
    hone_job.hone("compile", workload, THREADS, "-o", package)
    ours = engines.HonePackage(workload, package)
    peer = published.onnx_runtime(workload, THREADS)
    want = peer.outputs[0].ravel()
    got = ours()[0].ravel()[: want.size]
    # ONNX Runtime's long transforms err by 1%.
    np.testing.assert_allclose(got, want, atol=0.02 * np.abs(want).max() * (want.dtype.kind == "f"))
    calls = round(published.SAMPLE_SECONDS / published.seconds_per_call(peer, 1, THREADS)) + 1
    rounds = [
        [published.seconds_per_call(call, calls, THREADS) for call in (ours.bare, peer)]
        for _ in range(published.ROUNDS)
    ]
    return (
        statistics.median(own for own, _ in rounds),
        statistics.median(other / own for own, other in rounds),
    )


def main() -> None:
    parser = argparse.ArgumentParser("bench/compare --algorithms", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/peers/algorithms"))
    work = parser.parse_args().work.resolve()
    rows = []
    for name, case in CASES.items():
        (seconds, gain), (longer, larger_gain) = (
            measure(workload_of(case(times), work)) for times in (1, 10)
        )
        figures = (f"{figure:.1f}" for figure in (1e6 * seconds, gain, larger_gain))
        rows.append([name, *figures, f"{longer / seconds:.1f}"])
    print("onnxruntime", version("onnxruntime"))
    heads = ["Operator", "hone, µs", "Speed-up", "At ten times the size", "hone's time grows by"]
    print(report.table(heads, rows))


if __name__ == "__main__":
    main()
