from __future__ import annotations

import operator
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hone import _native
from hone._database import Database, StrPath
from hone._model import Model, Precision, Setting, build_options, model_handle
from hone._schedule import Schedule

# NumPy is imported where it is used, since the hone command starts through this package.
if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    shape: tuple[int, ...]  # With -1 for an axis that varies.


def as_input(name: str, value: ArrayLike, dtype: str) -> NDArray[Any]:
    import numpy as np

    array = np.asarray(value)
    if array.dtype != dtype:
        # Python's own floats have no other type, so they are rounded as a program would expect.
        may_round = dtype.startswith("float") and type(value) in (list, tuple, float)
        with np.errstate(all="ignore"):
            converted = array.astype(dtype) if array.dtype.kind in "biuf" else None
            if converted is None or not (
                may_round
                or (
                    np.array_equal(converted, array, equal_nan=True)
                    and np.array_equal(converted.astype(array.dtype), array, equal_nan=True)
                )
            ):
                raise _native.Error(
                    f"input {name!r} is {array.dtype}, and {dtype} cannot hold its "
                    f"values exactly; convert it with .astype({dtype!r})"
                )
        array = converted
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _as_fitting_input(value: ArrayLike, wanted: TensorInfo) -> NDArray[Any]:
    array = as_input(wanted.name, value, wanted.dtype)
    if array.ndim != len(wanted.shape) or any(
        extent not in (-1, given) for extent, given in zip(wanted.shape, array.shape, strict=True)
    ):
        raise _native.Error(
            f"input {wanted.name!r} has the shape {array.shape}, but the model takes "
            f"{wanted.shape}; reshape it, or load the model with other input_shapes"
        )
    return array


class Module:
    """A compiled model, from hone.compile() or hone.load_module()."""

    def __init__(self, handle: _native.Module) -> None:
        self._handle = handle
        # The shapes of a run's outputs can depend on the run before.
        self._turn: AbstractContextManager[object] = (
            threading.Lock() if handle.keeps_tensors() else nullcontext()
        )
        self._inputs, self._outputs = (
            tuple(TensorInfo(name, dtype, tuple(shape)) for name, dtype, shape in rows)
            for rows in (handle.inputs(), handle.outputs())
        )

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._outputs

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
        """New arrays, in the model's order. Threads run side by side, unless there is state."""
        import numpy as np

        names = [wanted.name for wanted in self._inputs]
        if not isinstance(inputs, Mapping):
            raise TypeError(f"expected a dict with the keys {names}, not {type(inputs).__name__}")
        if inputs.keys() != set(names):
            raise _native.Error(f"the model's inputs are {names}, not {list(inputs)}")
        arrays = [_as_fitting_input(inputs[wanted.name], wanted) for wanted in self._inputs]
        shapes = [array.shape for array in arrays]
        with self._turn:
            results = zip(self._handle.output_shapes(shapes), self._outputs, strict=True)
            outputs = [np.empty(shape, output.dtype) for shape, output in results]
            filled = self._handle.run(arrays, outputs, shapes)
        for output, shape in zip(outputs, filled, strict=True):
            # An extent that depends on data had room for its bound.
            if output.shape != tuple(shape):
                output.resize(shape, refcheck=False)
        return outputs

    def generate(
        self,
        tokens: Iterable[int],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int | None = None,
        stop_tokens: Iterable[int] = (),
    ) -> Iterator[int]:
        """The ids of the tokens that a language model writes after `tokens`, as they come.

        `tokens` are the whole text so far. What an earlier call has left of their start in the
        cache is not computed again. The text ends before one of `stop_tokens`, or after
        `max_tokens`; without that limit, where the cache is full.

        Each token is the likeliest, unless `temperature`, `top_k` or `top_p` is given. Then it is
        drawn from the `top_k` likeliest, and of those from the fewest that hold `top_p` of the
        probability.
        """
        generation = self._handle.generate(
            [operator.index(token) for token in tokens],
            max_tokens,
            temperature,
            top_k,
            top_p,
            None if seed is None else seed % 2**64,
            [operator.index(token) for token in stop_tokens],
        )

        def step() -> int | None:
            with self._turn:
                token: int | None = generation.next()
            return token

        return iter(step, None)

    def reset(self) -> None:
        """Gives the state its first values again."""
        with self._turn:
            self._handle.reset()

    def truncate(self, length: int) -> None:
        """Keeps the first `length` rows of each cache."""
        with self._turn:
            self._handle.truncate(length)

    @property
    def variant(self) -> str | None:
        """The CPU whose code runs here, if the target had variants."""
        return self._handle.variant() or None

    def save(self, path: StrPath) -> None:
        """Writes the package, as `hone compile -o` does."""
        self._handle.save(os.fsencode(path))


def compile(
    model: Model,
    target: Setting = "llvm",
    *,
    database: StrPath | Iterable[StrPath] | None = None,
    require_tuned: bool = False,
    executor: Setting | None = None,
    runtime: Setting | None = None,
    cross_compiler: StrPath | None = None,
    module_name: str = "default",
    check_indices: bool = True,
    last_logits: bool = False,
    max_error: float | None = None,
    max_divergence: float | None = None,
    precision: Precision | None = None,
    schedules: Iterable[Schedule] = (),
) -> Module:
    """Builds with the best records, under the current PassContext.

    Of several databases, the first with a record of a task wins. A bad index, length or
    divisor makes a run raise an error, unless `check_indices` is off. With `last_logits`, the first
    output is computed for its last position alone.

    `max_error` takes the fastest plan within that error, of those that tuning with one has stored.
    `max_divergence` does the same for the divergence of logits.
    `precision` rounds the operands of all products instead, and its error is unmeasured.

    The tasks of `schedules` are built with those, in place of any record.
    """
    paths = [database] if isinstance(database, str | os.PathLike) else database or []
    return Module(
        _native.compile(
            model_handle(model),
            build_options(
                target, executor, runtime, cross_compiler, precision, check_indices, last_logits
            ),
            [Database(path)._handle for path in paths],
            bool(require_tuned),
            module_name,
            max_error,
            max_divergence,
            {schedule._workload_key: schedule.trace for schedule in schedules},
        )
    )


def load_module(path: StrPath) -> Module:
    """Reads a package. It holds native code, so load only those that you trust."""
    return Module(_native.load_module(os.fsencode(path)))
