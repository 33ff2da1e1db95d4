import json
import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Literal, Self

from hone import _custom, _native
from hone._database import StrPath
from hone._sources import content_of, path_of

Setting = str | Mapping[str, object]
Precision = Literal["float32", "int16", "int8", "bfloat16", "float16"]


class Model:
    """A model from `hone.load` or `hone.te.create_model`."""

    def __init__(self, handle: _native.Model, path: str) -> None:
        self._handle = handle
        self._path = path

    def text(self) -> str:
        """Its IR text, with the weights."""
        return self._handle.text()

    def save(self, path: StrPath) -> None:
        """Writes that text, which `hone.load` and the commands take as a model."""
        self._handle.save(os.fsencode(path))

    def __repr__(self) -> str:
        return f"<hone.Model {self._path!r}>"


def _as_numbers(value: float | Sequence[float]) -> str:
    import numpy as np

    return ",".join(str(number) for number in np.ravel(value).tolist())


def as_ranges(dims: Mapping[str, int | tuple[int, int]] | None) -> dict[str, tuple[int, int]]:
    return {
        name: extent if isinstance(extent, Sequence) else (extent, extent)
        for name, extent in (dims or {}).items()
    }


def load(
    path: StrPath | bytes | object,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    state: Mapping[str, str] | None = None,
    keep_variables: bool = True,
    max_extent: int | None = None,
    input_values: Mapping[str, float | Sequence[float]] | None = None,
    output_names: Sequence[str] | None = None,
    signature: str | None = None,
) -> Model:
    """Reads an ONNX, TFLite or `.pt2` file, or IR text.

    In place of a path it takes a file's bytes, an ONNX proto, or a program of `torch.export`.

    `input_shapes` fixes whole inputs. `dims` gives a dimension one extent, or a range as a pair of
    its least and its greatest. `state` ties outputs to the inputs of the next run, as in
    `{"present.*": "past_key_values.*"}`. Without `keep_variables`, TFLite's variable tensors start
    each run from zero.

    `max_extent` bounds the extents that depend on data, where the graph does not. `input_values`
    makes inputs constants, `output_names` cuts the graph, and `signature` picks one of TFLite's.
    """
    shapes = {name: list(shape) for name, shape in (input_shapes or {}).items()}
    ties = [f"{output}={input}" for output, input in (state or {}).items()]
    if max_extent is not None and max_extent < 1:
        raise ValueError(f"max_extent must be at least 1, not {max_extent}")
    name = path_of(path)
    name = "model" if name is None else name
    with content_of(path) as content:
        handle = _native.load(
            os.fsencode(name),
            content,
            shapes,
            as_ranges(dims),
            ties,
            bool(keep_variables),
            max_extent or 0,
            {name: _as_numbers(value) for name, value in (input_values or {}).items()},
            [output_names] if isinstance(output_names, str) else list(output_names or ()),
            signature or "",
            _custom.definitions(),
        )
    return Model(handle, name)


class PassContext:
    """The options of the passes, for the calls within a `with` block of this thread or task.

    An inner context replaces an outer one. Records apply only if tuning and compiling agree.
    """

    def __init__(
        self,
        opt_level: int = 3,
        *,
        config: Mapping[str, bool | int | str] | None = None,
        disabled_pass: Sequence[str] = (),
    ) -> None:
        self._opt_level = opt_level
        self._config = {name: str(value) for name, value in (config or {}).items()}
        self._disabled = [disabled_pass] if isinstance(disabled_pass, str) else list(disabled_pass)

    def __enter__(self) -> Self:
        _contexts.set((*_contexts.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _contexts.set(_contexts.get()[:-1])


_contexts: ContextVar[tuple[PassContext, ...]] = ContextVar("hone", default=())


def build_options(
    target: Setting,
    executor: Setting | None,
    runtime: Setting | None,
    cross_compiler: StrPath | None,
    precision: Precision | None,
    check_indices: bool,
    last_logits: bool = False,
) -> _native.BuildOptions:
    def text(setting: Setting | None) -> str:
        return json.dumps(dict(setting)) if isinstance(setting, Mapping) else setting or ""

    context = (PassContext(), *_contexts.get())[-1]
    config = dict(context._config)
    if not check_indices:
        config["hone.check_indices"] = "0"
    if precision is not None:
        config["hone.precision"] = precision
    return _native.BuildOptions(
        text(target),
        text(executor),
        text(runtime),
        context._opt_level,
        config,
        context._disabled,
        os.fspath(cross_compiler or ""),
        bool(last_logits),
    )


def model_handle(model: Model) -> _native.Model:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model from hone.load(), not {type(model).__name__}")
    return model._handle


class Task:
    """One distinct fused function of a model, for one target, from hone.extract_tasks()."""

    def __init__(self, handle: _native.Task) -> None:
        self._handle = handle

    @property
    def name(self) -> str:
        return self._handle.name

    @property
    def workload_key(self) -> str:
        return self._handle.workload_key

    @property
    def target(self) -> str:
        return self._handle.target

    @property
    def weight(self) -> int:
        """How often the model calls it."""
        return self._handle.weight

    @property
    def flops(self) -> float:
        return self._handle.flops

    def __repr__(self) -> str:
        return f"<hone.Task {self.name!r}, weight {self.weight}>"


def extract_tasks(
    model: Model,
    target: Setting = "llvm",
    *,
    executor: Setting | None = None,
    runtime: Setting | None = None,
    cross_compiler: StrPath | None = None,
    precision: Precision | None = None,
    check_indices: bool = True,
    last_logits: bool = False,
) -> list[Task]:
    """The tasks that compile() would build under the current PassContext."""
    options = build_options(
        target, executor, runtime, cross_compiler, precision, check_indices, last_logits
    )
    return [Task(handle) for handle in _native.extract_tasks(model_handle(model), options)]
