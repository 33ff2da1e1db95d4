from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hone import _native
from hone._ort_types import as_ort_value, dtype_of, require_cpu, value_class

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from hone._session import InferenceSession


def _array_at(address: int, shape: Sequence[int], element_type: DTypeLike | int) -> NDArray[Any]:
    import numpy as np

    dtype = np.dtype(dtype_of(element_type))
    if (size := math.prod(shape) * dtype.itemsize) == 0:
        return np.empty(shape, dtype)
    if not address:
        raise _native.Error(f"a buffer of the shape {list(shape)} cannot have a null pointer")
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class IOBinding:
    """The inputs and outputs of `session.run_with_iobinding`, as in ONNX Runtime."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Any] = {}
        """An OrtValue for each output, or None where each run makes a new one."""
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, shape, element_type)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._buffers[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise _native.Error(f"output {name!r}: give a buffer's element_type and shape too")
        else:
            buffer = _array_at(buffer_ptr, shape, element_type)
            self._buffers[name] = value_class().ortvalue_from_numpy(buffer)

    def get_outputs(self) -> list[Any]:
        """Of the last run, in the order in which they were bound."""
        if self._results.keys() != self._buffers.keys():
            raise _native.Error("the outputs have no values yet; call run_with_iobinding first")
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """A CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """A CPU has nothing to wait for."""

    def _run(self, run_options: Any) -> None:
        if not self._buffers:
            raise _native.Error("no output is bound; call bind_output first")
        # An output may be bound to the memory of an input, so each is copied there after the run.
        arrays = self._session.run(list(self._buffers), self._inputs, run_options)
        results = {}
        for (name, value), array in zip(self._buffers.items(), arrays, strict=True):
            results[name] = as_ort_value(array) if value is None else value
            if value is None:
                continue
            buffer = _array_at(value.data_ptr(), value.shape(), value.element_type())
            if (buffer.dtype, buffer.shape) != (array.dtype, array.shape):
                raise _native.Error(
                    f"output {name!r} is {array.dtype}{list(array.shape)}, but its buffer is "
                    f"{buffer.dtype}{list(buffer.shape)}; bind one that fits, or none"
                )
            buffer[...] = array
        self._results = results
