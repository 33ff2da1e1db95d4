"""Runs a model in its own runtime, for hone verify. The files are in the current folder."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

MOST_RUNS = 10
SECONDS = 2

Engine = tuple[list[Any], Callable[[], object]]
"""The outputs, and a call to time."""


def onnx_runtime(path: str, feed: dict[str, Any], names: list[str], threads: int) -> Engine:
    import onnxruntime

    Path("engine").write_text(f"ONNX Runtime {onnxruntime.__version__}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return session.run(names, feed), lambda: session.run(names, feed)


def lite_rt(path: str, feed: dict[str, Any], names: list[str], threads: int) -> Engine:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    Path("engine").write_text(f"LiteRT {version('ai-edge-litert')}")

    def fed(kernels: object) -> Any:
        interpreter = Interpreter(path, num_threads=threads, experimental_op_resolver_type=kernels)
        ports = interpreter.get_input_details()
        for port in ports:
            interpreter.resize_tensor_input(port["index"], feed[port["name"]].shape)
        interpreter.allocate_tensors()
        for port in ports:
            interpreter.set_tensor(port["index"], feed[port["name"]])
        return interpreter

    # The reference kernels define the results, and the usual ones are those to compete with.
    exact = fed(OpResolverType.BUILTIN_REF)
    exact.invoke()
    indices = {port["name"]: port["index"] for port in exact.get_output_details()}
    return [exact.get_tensor(indices[name]) for name in names], fed(OpResolverType.AUTO).invoke


def seconds_of(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    request = json.loads(Path("request.json").read_bytes())
    with np.load("inputs.npz") as arrays:
        feed = {name: arrays[f"arr_{i}"] for i, name in enumerate(request["inputs"])}
    engine = lite_rt if request["tflite"] else onnx_runtime
    outputs, call = engine(sys.argv[1], feed, request["outputs"], request["threads"])
    np.savez("outputs.npz", *(output.astype(np.float64, casting="safe") for output in outputs))
    answer = {"seconds": seconds_of(call), "shapes": [output.shape for output in outputs]}
    Path("answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
