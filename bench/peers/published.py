"""Compares tuned hone, on one thread, with each published model's own runtime.

That is ONNX Runtime for an .onnx file, and LiteRT with XNNPACK for a .tflite one. Every engine has
its buffers bound beforehand, since these models are small enough for a copy to show.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from peers import engines, hone_job, report
from peers.workloads import Workload

ROUNDS = 31
SAMPLE_SECONDS = 0.02
LOOSE_TOLERANCE = 0.08  # Runtimes round the activations of a quantized ONNX model differently.

Call = Callable[[], object]


def onnx_runtime(workload: Workload) -> Call:
    session = engines.onnx_session(workload, 1)
    binding = session.io_binding()
    for name, array in workload.inputs.items():
        binding.bind_cpu_input(name, array)
    outputs = session.run(None, workload.inputs)
    for output, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(output.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return lambda: (session.run_with_iobinding(binding), outputs)


def lite_rt(workload: Workload) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(workload.path), num_threads=1)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], workload.inputs[detail["name"]])
    if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
        print(f"{workload.name}: XNNPACK takes no part of it", file=sys.stderr)
    invoke: Call = interpreter._interpreter.Invoke  # Without the Python wrapper's checks.
    return invoke


def check(workload: Workload, engine: engines.HonePackage) -> None:
    with np.load(f"{workload.path}.expected.npz") as expected:
        for number, got in enumerate(engine()):
            want = expected[f"output_{number}"]
            limit = LOOSE_TOLERANCE * np.abs(want).max() if want.dtype.kind == "f" else 0
            if not np.allclose(got, want, rtol=0, atol=limit):
                raise RuntimeError(f"{workload.name}: hone's output {number} is wrong")


def seconds_per_call(call: Call, calls: int) -> float:
    call()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def compare(path: Path, work: Path, seconds: float) -> list[str]:
    with np.load(f"{path}.inputs.npz") as inputs:
        workload = Workload(path.name, work / path.name, dict(inputs), path)
    workload.folder.mkdir(parents=True, exist_ok=True)
    database = hone_job.tune(workload, 1, seconds)
    untuned, tuned = (
        engines.HonePackage(workload, hone_job.compile_as_of(workload, 1, database, spent))
        for spent in (0, seconds)
    )
    check(workload, untuned)
    check(workload, tuned)
    peer = lite_rt(workload) if path.suffix == ".tflite" else onnx_runtime(workload)
    calls = max(round(SAMPLE_SECONDS / seconds_per_call(peer, 20)), 2)
    rounds = [
        [seconds_per_call(call, calls) for call in (untuned.bare, tuned.bare, peer)]
        for _ in range(ROUNDS)
    ]
    before, after = (sorted(times[2] / times[i] for times in rounds) for i in (0, 1))
    return [
        path.name,
        f"{1e6 * statistics.median(times[1] for times in rounds):.1f}",
        f"{statistics.median(before):.2f}",
        f"{statistics.median(after):.2f}",
        f"{after[ROUNDS // 10]:.2f} to {after[-1 - ROUNDS // 10]:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser("bench/compare --published", description=__doc__)
    parser.add_argument(
        "models", nargs="+", type=Path, help="each with .inputs.npz and .expected.npz"
    )
    parser.add_argument("--seconds", type=float, default=30, help="of tuning for each model")
    parser.add_argument("--work", type=Path, default=Path("build/peers"))
    arguments = parser.parse_args()
    for path in arguments.models:
        for suffix in ("", ".inputs.npz", ".expected.npz"):
            if not Path(f"{path}{suffix}").is_file():
                parser.error(f"{path}{suffix}: no such file")
    work = arguments.work.resolve() / f"published-{arguments.seconds:g}s"
    rows = [compare(path, work, arguments.seconds) for path in arguments.models]
    means = [f"{statistics.geometric_mean(float(row[i]) for row in rows):.2f}" for i in (2, 3)]
    print(", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "ai-edge-litert")))
    heads = ["Model", "hone, µs", "Untuned", "Tuned", "Tuned, 10th to 90th percentile"]
    print(report.table(heads, [*rows, ["Geometric mean", "", *means, ""]]))


if __name__ == "__main__":
    main()
