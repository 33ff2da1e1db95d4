from __future__ import annotations

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from hone import _custom, _native
from hone._database import Database, StrPath
from hone._folders import default_records, make_records_folder
from hone._model import Model, PassContext, extract_tasks, load_copies
from hone._model_files import ModelFiles
from hone._module import Module, compile
from hone._native import ErrorKind
from hone._package_cache import MOST_PACKAGES, stamp_of
from hone._samples import Samples, streams_in
from hone._session_ranges import NodeArg, Ranges, Room, Shapes, covers, node_arg, open_axes, widened
from hone._tuning import Duration, tune_tasks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

FIRST_MAX_EXTENT = 4096
LAST_MAX_EXTENT = 1 << 24


@dataclass(frozen=True)
class _Build:
    """What a package is made for: ranges, or else the fixed shapes of all inputs."""

    ranges: Ranges
    shapes: Shapes | None = None
    max_extent: int = FIRST_MAX_EXTENT


class InferenceSession:
    """Runs a model in place of `onnxruntime.InferenceSession`.

    It compiles the model for the shapes that it is given, and keeps the packages on disk. Threads
    may share a session, and their runs take turns.

    Args:
        path_or_bytes: An ONNX or TFLite model.
        sess_options: ONNX Runtime's. Only its `intra_op_num_threads` counts.
        providers: Accepted and ignored, as are `provider_options` and further keywords.
        database: The records to apply, and where `tune` stores its own. By default, a database in
            the user's data folder.
        max_error: An error budget. It applies once `tune` has measured it.
        dims: The ranges to start from, as for `hone.load`, such as those that `database` was tuned
            for.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        database: StrPath | None = None,
        max_error: float | None = None,
        dims: Mapping[str, int | tuple[int, int]] | None = None,
        **ignored: Any,
    ) -> None:
        if max_error is not None and not 0 < max_error < 1:
            raise _native.Error(
                f"max_error is {max_error}; give a relative error above 0 and below 1, such as 3e-3"
            )
        self._files = ModelFiles(path_or_bytes)
        self._cache = self._files.cache
        threads = getattr(sess_options, "intra_op_num_threads", 0)
        self._target = f"llvm -num-cores={threads}" if threads > 0 else "llvm"
        self._has_default_records = not database
        self._database = Database(database or default_records(self._files.graph_hash))
        self._max_error = max_error
        self._turn = threading.RLock()
        self._modules: dict[str, Module] = {}
        """For the shapes that no ranges serve."""
        self._latest: Module | None = None
        """The one that has the state."""
        self._inputs = [node_arg(*row) for row in self._files.inputs]
        self._outputs = [node_arg(*row) for row in self._files.outputs]
        # Their definitions could differ the next time, so such packages are not kept.
        self._has_own_operators = not _custom.definitions().keys().isdisjoint(self._files.operators)

        given = {
            name: (extent[0], extent[1]) if isinstance(extent, Sequence) else (extent, extent)
            for name, extent in (dims or {}).items()
        }
        self._memory = ["latest", given]
        ranges, max_extent = self._cache.recall(self._memory) or (given, FIRST_MAX_EXTENT)
        self._build = _Build({name: (a, b) for name, (a, b) in ranges.items()}, None, max_extent)
        self._module: Module | None = None
        if not self._has_own_operators:
            self._module = self._cache.find(self._key(self._build))
        is_fixed = all(
            port.shape and all(isinstance(extent, int) for extent in port.shape)
            for port in self._inputs
        )
        if self._module is None and is_fixed:
            self._adopt(self._build)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, as the model declares them."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, as the model declares them."""
        return list(self._outputs)

    def get_providers(self) -> list[str]:
        """Only the CPU's."""
        return ["CPUExecutionProvider"]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: Any = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. A shape outside the ranges is compiled first."""
        known = [port.name for port in self._outputs]
        if unknown := [name for name in output_names or () if name not in known]:
            raise _native.Error(f"the model has no output {unknown[0]!r}; it has {known}")
        shapes = self._shapes_of(input_feed)
        with self._turn:
            module = self._module_for(shapes)
            while (results := self._attempt(module, input_feed, shapes)) is None:
                module = self._module_for(shapes)
        by_name = {port.name: result for port, result in zip(module.outputs, results, strict=True)}

        def result_of(name: str) -> Any:
            """A sequence has an output for each of its tensors."""
            if name in by_name:
                return by_name[name]
            return [
                by_name[part] for i in range(len(by_name)) if (part := f"{name}.{i}") in by_name
            ]

        return [result_of(name) for name in output_names or known]

    def tune(
        self,
        samples: Samples,
        time_budget: Duration | None = None,
        **options: Any,
    ) -> None:
        """Tunes for inputs like `samples`, and then runs with the records, as later sessions do.

        Args:
            samples: A feed for each run, or a folder of `.npz` files.
            time_budget: As for `hone.tune_tasks`, which also gets the `options`.
        """
        streams = streams_in(samples, [port.name for port in self._inputs])
        if not streams:
            raise _native.Error("tuning needs at least one sample: a feed, as run() takes")
        if self._has_default_records:
            make_records_folder(self._database.path)
        with self._turn:
            all_shapes = [self._shapes_of(run) for stream in streams for run in stream]
            build = self._build_for(all_shapes)
        if build.shapes is not None:
            streams = [
                [run for run in runs if self._shapes_of(run) == build.shapes] for runs in streams
            ]
        varies = any(least < most for least, most in build.ranges.values())
        with PassContext():
            tasks = extract_tasks(self._load(build), self._target)
        tune_tasks(
            tasks,
            self._database,
            time_budget=time_budget,
            max_error=self._max_error,
            sample_inputs=streams if varies or self._max_error else None,
            **{"again": True, **options},
        )
        with self._turn:
            self._forget()
            self._module_for(all_shapes[0])

    def _shapes_of(self, feed: Mapping[str, ArrayLike]) -> Shapes:
        import numpy as np

        names = [port.name for port in self._inputs]
        if feed.keys() != set(names):
            raise _native.Error(f"the model's inputs are {names}, not {list(feed)}")
        return {name: np.shape(feed[name]) for name in names}

    def _attempt(
        self, module: Module, feed: Mapping[str, ArrayLike], shapes: Shapes
    ) -> list[NDArray[Any]] | None:
        """None if another package may succeed where this one has failed."""
        try:
            return module.run(feed)
        except _native.Error as error:
            is_ranged = module is self._module and bool(self._build.ranges)
            if error.kind is ErrorKind.EXTENT_BOUND and self._build.max_extent < LAST_MAX_EXTENT:
                self._build = replace(self._build, max_extent=8 * self._build.max_extent)
                self._forget()
            elif error.kind is ErrorKind.BAD_SHAPE and is_ranged:
                # Ranges refuse what fixed shapes may not: an axis that broadcasts, for one.
                self._keep(_Build({}, shapes, self._build.max_extent))
            else:
                raise
        return None

    def _forget(self) -> None:
        self._module = None
        self._modules.clear()

    def _module_for(self, shapes: Shapes) -> Module:
        if repr(shapes) not in self._modules:
            axes = open_axes(self._inputs, shapes)
            if not (self._module and axes is not None and covers(self._build.ranges, axes)):
                self._build_for([shapes])
        module = self._modules.get(repr(shapes), self._module)
        assert module is not None
        if self._latest is not None and self._latest is not module:
            self._latest._handle.hand_over_state(module._handle)
        self._latest = module
        return module

    def _build_for(self, all_shapes: Sequence[Shapes]) -> _Build:
        """Compiles for the widest ranges that the model allows, or else for the first shapes."""
        fixed = _Build({}, all_shapes[0], self._build.max_extent)
        all_axes = [open_axes(self._inputs, shapes) for shapes in all_shapes]
        refusals = ["refused", self._memory]
        for room in Room if None not in all_axes else ():
            ranges = self._build.ranges
            for axes in all_axes:
                ranges = widened(ranges, axes or {}, room)
            build = replace(self._build, ranges=ranges)
            if self._cache.recall([refusals, ranges]):
                continue
            try:
                return self._adopt(build)
            except _native.Error as error:
                logging.getLogger("hone").info("the ranges %s do not compile: %s", ranges, error)
                # Unless fixed shapes compile, the fault is not that of the ranges.
                self._keep(fixed)
                self._cache.note([refusals, ranges], True)
        self._keep(fixed)
        return fixed

    def _keep(self, fixed: _Build) -> None:
        if repr(fixed.shapes) not in self._modules:
            self._modules[repr(fixed.shapes)] = self._compiled(fixed)
            if len(self._modules) > MOST_PACKAGES:
                del self._modules[next(iter(self._modules))]

    def _adopt(self, build: _Build) -> _Build:
        if self._module is None or build != self._build:
            self._module, self._build = self._compiled(build), build
            self._cache.note(self._memory, [build.ranges, build.max_extent])
        return build

    def _key(self, build: _Build) -> object:
        machine = _native.describe_target(self._target)
        records = [str(self._database.path), stamp_of(self._database.path), self._max_error]
        return [machine, records, build.ranges, build.shapes, build.max_extent]

    def _load(self, build: _Build) -> Model:
        with self._files.copies() as copies:
            return load_copies(
                self._files.path, copies, build.shapes, build.ranges, max_extent=build.max_extent
            )

    def _compiled(self, build: _Build) -> Module:
        def make() -> Module:
            # A context of the caller's is no part of the key.
            with PassContext():
                return self._compile(self._load(build))

        return make() if self._has_own_operators else self._cache.get(self._key(build), make)

    def _compile(self, model: Model) -> Module:
        database = self._database if self._database.path.exists() else None
        try:
            return compile(model, self._target, database=database, max_error=self._max_error)
        except _native.Error as error:
            if error.kind is not ErrorKind.NOT_TUNED:
                raise
            logging.getLogger("hone").warning(
                "the arithmetic is exact until session.tune() has measured the error: %s", error
            )
            return compile(model, self._target, database=database)
