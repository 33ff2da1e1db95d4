"""An autotuning compiler for neural networks on CPUs.

>>> model = hone.load("model.onnx")
>>> database = hone.tune_tasks(hone.extract_tasks(model), "tuning.db", time_budget="10m")
>>> outputs = hone.compile(model, database=database).run({"input": x})

Warnings and notes go to the logger named "hone".
"""

import os as _os
import sys as _sys

from hone import _native
from hone import ray as ray
from hone import te as te
from hone._database import Database
from hone._extensions import Candidate, CostModel, Trial
from hone._io_binding import IOBinding
from hone._model import Model, PassContext, Task, extract_tasks, load
from hone._module import Module, TensorInfo, compile, load_module
from hone._native import Error, ErrorKind
from hone._ort_types import ModelMetadata, NodeArg, OrtValue, RunOptions, SessionOptions
from hone._patch import Patch, patch_onnxruntime
from hone._provider import provider_library
from hone._schedule import Loop, Schedule, Stage
from hone._session import InferenceSession
from hone._torch_tuning import tune_compiled
from hone._tuning import Progress, tune_tasks

_native.set_host_python(_os.fsencode(_sys.executable or "python3"))

__version__ = _native.version()
__all__ = [
    "Candidate",
    "CostModel",
    "Database",
    "Error",
    "ErrorKind",
    "IOBinding",
    "InferenceSession",
    "Loop",
    "Model",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "OrtValue",
    "PassContext",
    "Patch",
    "Progress",
    "RunOptions",
    "Schedule",
    "SessionOptions",
    "Stage",
    "Task",
    "TensorInfo",
    "Trial",
    "compile",
    "extract_tasks",
    "load",
    "load_module",
    "patch_onnxruntime",
    "provider_library",
    "tune_compiled",
    "tune_tasks",
]
