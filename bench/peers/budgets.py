"""What error budgets gain and what they cost, beside the peers' own cheaper arithmetic.

MODEL.tune/ and MODEL.check/ hold real inputs, one .npz file for each run. hone tunes on the first,
and ONNX Runtime's quantizer calibrates on them. Accuracy is measured on the second, for the first
output, against ONNX Runtime's float32. An output of two axes counts as scores of classes. One of
three is averaged over its positions into an embedding.
"""

import argparse
import statistics
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx

from peers import engines, hone_job, report
from peers.published import seconds_per_call
from peers.workloads import Array, Workload

ROUNDS = 15
SAMPLE_SECONDS = 0.05
THREADS = 1
UNTUNED = "hone, float32, untuned"

Feed = dict[str, Array]


def feeds_in(folder: str) -> list[Feed]:
    return [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]


def quantize(workload: Workload) -> Path:
    """As its manual advises: statically for convolutions, and dynamically for transformers."""
    from onnxruntime import quantization

    operators = [node.op_type for node in onnx.load(workload.path).graph.node]
    path = workload.folder / "quantized.onnx"
    if operators.count("MatMul") > operators.count("Conv"):
        quantization.quantize_dynamic(workload.path, path, op_types_to_quantize=["MatMul"])
        return path
    feeds = iter(feeds_in(f"{workload.path}.tune"))

    class Reader:
        def get_next(self) -> Feed | None:
            return next(feeds, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        workload.path, path, Reader(), per_channel=True, activation_type=unsigned
    )
    return path


def build(workload: Workload, name: str, *flags: object) -> engines.Engine:
    package = workload.folder / f"{name}.tar"
    hone_job.hone("compile", workload, THREADS, *flags, "-o", package)
    return engines.HonePackage(workload, package)


def engines_for(workload: Workload, arguments: argparse.Namespace) -> dict[str, engines.Engine]:
    found = {UNTUNED: build(workload, "untuned")}
    for budget in arguments.budget:
        database = arguments.work / f"{budget}.db"
        flags = ["--max-error", budget]
        samples = ["--sample-inputs", f"{workload.path}.tune"]
        hone_job.hone(
            "tune",
            workload,
            THREADS,
            *flags,
            *samples,
            "--time-budget",
            arguments.seconds,
            "-o",
            database,
        )
        found[f"hone, {budget}"] = build(workload, budget, *flags, "--tuning-records", database)
    found["ONNX Runtime, float32"] = engines.onnx_runtime(workload, THREADS)
    found["OpenVINO as installed"] = engines.open_vino(workload, THREADS, holds_float32=False)
    quantized = replace(workload, path=quantize(workload))
    found["ONNX Runtime, its quantizer"] = engines.onnx_runtime(quantized, THREADS)
    return found


def first_outputs(engine: engines.Engine, workload: Workload, feeds: list[Feed]) -> Array:
    outputs = []
    for feed in feeds:
        for name, bound in workload.inputs.items():
            bound[...] = feed[name]
        outputs.append(engine()[0].astype(np.float64))
    return np.concatenate(outputs)


def accuracy(got: Array, want: Array) -> list[str]:
    def norms(rows: Array) -> Array:
        return np.asarray(np.linalg.norm(rows.reshape(len(rows), -1), axis=1))

    error = f"{(norms(got - want) / norms(want)).max():.1e}"
    if got.ndim == 2:
        return [error, f"{(got.argmax(1) == want.argmax(1)).sum()} of {len(want)}", ""]
    ours, theirs = got.mean(1), want.mean(1)
    return [error, "", f"{((ours * theirs).sum(1) / norms(ours) / norms(theirs)).min():.7f}"]


def compare(path: Path, arguments: argparse.Namespace) -> list[list[str]]:
    feeds = feeds_in(f"{path}.check")
    # Packages take their inputs in the model's order.
    names = [value.name for value in onnx.load(path).graph.input]
    workload = Workload(
        path.stem, arguments.work / path.stem, {name: feeds[0][name].copy() for name in names}, path
    )
    workload.folder.mkdir(parents=True, exist_ok=True)
    want = first_outputs(engines.onnx_runtime(workload, THREADS), workload, feeds)
    found = engines_for(workload, arguments)
    calls = max(round(SAMPLE_SECONDS / seconds_per_call(found[UNTUNED], 1, THREADS)), 1)
    rounds = [
        {name: seconds_per_call(engine, calls, THREADS) for name, engine in found.items()}
        for _ in range(ROUNDS)
    ]
    return [
        [
            workload.name if name == UNTUNED else "",
            name,
            f"{1e3 * statistics.median(times[name] for times in rounds):.1f}",
            f"{statistics.median(times[UNTUNED] / times[name] for times in rounds):.2f}",
            *accuracy(first_outputs(engine, workload, feeds), want),
        ]
        for name, engine in found.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser("bench/compare --budgets", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="ONNX files")
    parser.add_argument("--budget", nargs="+", default=["3e-3", "5e-2"], help="for --max-error")
    parser.add_argument("--seconds", type=float, default=120, help="of tuning for each budget")
    parser.add_argument("--work", type=Path, default=Path("build/peers/budgets"))
    arguments = parser.parse_args()
    for path in arguments.models:
        if not any(Path(f"{path}.check").glob("*.npz")):
            parser.error(f"{path}.check: there is no .npz file in this folder")
    rows = [row for path in arguments.models for row in compare(path, arguments)]
    print(", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "openvino")))
    heads = ["Model", "Engine", "ms", "Speed-up", "Worst error", "Same top class", "Least cosine"]
    print(report.table(heads, rows))


if __name__ == "__main__":
    main()
