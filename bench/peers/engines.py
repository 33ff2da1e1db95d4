"""Each engine as a function that runs one workload and returns its outputs."""

import ctypes
import json
import tarfile
import tempfile
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from peers.workloads import Array, Workload

Engine = Callable[[], list[Array]]


def onnx_session(workload: Workload, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(workload.path, options, ["CPUExecutionProvider"])


def onnx_runtime(workload: Workload, threads: int) -> Engine:
    session = onnx_session(workload, threads)
    return lambda: list(session.run(None, workload.inputs))


def open_vino(workload: Workload, threads: int, holds_float32: bool = True) -> Engine:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that the other engines run on.
    }
    if holds_float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = openvino.Core().compile_model(workload.path, "CPU", settings).create_infer_request()
    for number, array in enumerate(workload.inputs.values()):
        request.set_input_tensor(number, openvino.Tensor(array, shared_memory=True))
    outputs = list(request.infer(share_outputs=True).values())

    def run() -> list[Array]:
        # The Python wrapper's conversions would take longer than a small model does.
        openvino._pyopenvino.InferRequest.infer(request, {}, True, False)
        return outputs

    return run


def meta_schedule(workload: Workload, library: Path) -> Engine:
    import tvm

    main = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(library)), tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(array) for array in workload.inputs.values()]

    def run() -> list[Array]:
        result = main(*inputs)
        return [np.from_dlpack(t) for t in ([result] if hasattr(result, "numpy") else result)]

    return run


class HonePackage:
    """A package, called through its C interface."""

    def __init__(self, workload: Workload, package: Path):
        # A folder of its own, since extracting over a loaded library would damage it.
        self.folder = tempfile.TemporaryDirectory()
        folder = Path(self.folder.name)
        with tarfile.open(package) as archive:
            archive.extractall(folder)
        outputs = json.loads((folder / "mod.json").read_text())["outputs"]
        self.outputs = [np.zeros(output["shape"], output["dtype"]) for output in outputs]
        self.inputs = list(workload.inputs.values())
        self.pointers = [
            (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
            for arrays in (self.inputs, self.outputs)
        ]
        self.library = ctypes.CDLL(str(folder / "mod.so"))
        self.library.hone_default_error.restype = ctypes.c_char_p
        self.model = ctypes.c_void_p()
        params = bytes(folder / "mod.params")
        self.check(self.library.hone_default_create(params, 0, ctypes.byref(self.model)))
        weakref.finalize(self, self.library.hone_default_destroy, self.model)
        self.bare = partial(self.library.hone_default_run, self.model, *self.pointers)

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.library.hone_default_error(status).decode())

    def __call__(self) -> list[Array]:
        self.check(self.bare())
        return self.outputs


def share_outputs(first: HonePackage, *others: HonePackage) -> None:
    """Where a buffer lies can change a kernel's time by a tenth. Check the results before this."""
    for other in others:
        other.outputs = first.outputs
        other.pointers[1][:] = [array.ctypes.data for array in first.outputs]
