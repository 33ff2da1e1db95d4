"""The small classes of ONNX Runtime's interface, for programs that do not have it installed."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hone import _native

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

TYPE_NAMES = {"float32": "float", "float64": "double"}
DTYPES_BY_NUMBER = {
    **{1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"},
    **{9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64"},
}
"""As ONNX numbers them."""


def type_name(dtype: str) -> str:
    return f"tensor({TYPE_NAMES.get(dtype, dtype)})"


def dtype_of(element_type: DTypeLike | int) -> DTypeLike:
    if not isinstance(element_type, int):
        return element_type
    if element_type not in DTYPES_BY_NUMBER:
        raise _native.Error(f"no input or output can have ONNX's type {element_type}")
    return DTYPES_BY_NUMBER[element_type]


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise _native.Error(f"the device is {device_type!r}, but hone runs on the CPU; give 'cpu'")


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a session."""

    name: str
    type: str
    """Like `tensor(float)`."""
    shape: list[int | str | None]
    """An open axis has its name, or None."""


def node_arg(name: str, dtype: str, extents: Sequence[int], names: Sequence[str]) -> NodeArg:
    axes = zip(extents, names, strict=True)
    return NodeArg(name, type_name(dtype), [n if n >= 0 else axis or None for n, axis in axes])


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass
class SessionOptions:
    """Other attributes may be set too, and are ignored."""

    intra_op_num_threads: int = 0
    """The threads of one run, or 0 for all cores."""


@dataclass
class RunOptions:
    """Other attributes may be set too, and are ignored."""

    terminate: bool = False
    """Refuses each run that starts while it is set."""


class OrtValue:
    """A tensor, which shares its memory with a NumPy array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        import numpy as np

        require_cpu(device_type)
        return cls(np.require(numpy_obj, requirements=["C_CONTIGUOUS"]))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> OrtValue:
        import numpy as np

        require_cpu(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def update_inplace(self, data: NDArray[Any]) -> None:
        self._array[...] = data

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype.name)

    def element_type(self) -> int:
        return next(n for n, name in DTYPES_BY_NUMBER.items() if name == self._array.dtype.name)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


def value_class() -> Any:
    """A program that has imported ONNX Runtime gets its class, which both runtimes take."""
    return getattr(sys.modules.get("onnxruntime"), "OrtValue", OrtValue)


def as_ort_value(array: NDArray[Any]) -> Any:
    if value_class() is OrtValue:
        return OrtValue(array)
    # An array from its numpy() keeps only such memory alive as ONNX Runtime has allocated.
    value = value_class().ortvalue_from_shape_and_type(array.shape, array.dtype.type)
    value.update_inplace(array)
    return value


def is_ort_value(value: object) -> bool:
    return hasattr(value, "ortvalue_from_numpy")
