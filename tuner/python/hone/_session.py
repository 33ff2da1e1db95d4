from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hone import _custom, _native
from hone._database import StrPath
from hone._io_binding import IOBinding
from hone._model import Task, as_ranges
from hone._module import as_input
from hone._old_records import take_over_old_records
from hone._ort_types import (
    ModelMetadata,
    NodeArg,
    SessionOptions,
    as_ort_value,
    is_ort_value,
    node_arg,
)
from hone._recorder import Recorder
from hone._samples import Samples, streams_in
from hone._sources import content_of, path_of
from hone._tuning import Duration, tune_tasks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

PROVIDER = "CPUExecutionProvider"


def require_sound_budget(max_error: float | None, max_divergence: float | None) -> None:
    """For those who would take a later error for a model that hone cannot run."""
    for name, bound in (("max_error", max_error), ("max_divergence", max_divergence)):
        if bound is not None and not 0 < bound < 1:
            raise _native.Error(f"{name} is {bound}; give one above 0 and below 1, such as 3e-3")
    if max_error and max_divergence:
        raise _native.Error("give max_error or max_divergence, and not both")


class InferenceSession:
    """Runs a model in place of `onnxruntime.InferenceSession`.

    It compiles for the shapes that it is given, first quickly and then better in the background,
    and keeps its builds on disk. Threads may share a session, and run side by side.

    Args:
        path_or_bytes: A model, as `hone.load` takes it, or the path of a package.
        sess_options: ONNX Runtime's. Only its `intra_op_num_threads` counts.
        providers: Accepted and ignored, as are `provider_options` and further keywords.
        database: The records to apply, and where `tune` stores its own. By default, a database in
            the user's data folder.
        max_error: An error budget. It applies once `tune` has measured it.
        max_divergence: The other kind of budget.
        dims: The ranges to start from, as for `hone.load`.
        record: A folder that receives up to 64 of the runs, as samples for `tune`.
    """

    _checks_dims = True

    def __init__(
        self,
        path_or_bytes: StrPath | bytes | object,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        database: StrPath | None = None,
        max_error: float | None = None,
        max_divergence: float | None = None,
        dims: Mapping[str, int | tuple[int, int]] | None = None,
        record: StrPath | None = None,
        **ignored: Any,
    ) -> None:
        self._keep_arguments(path_or_bytes, sess_options)
        self._budget = {"max_error": max_error, "max_divergence": max_divergence}
        self._recorder = Recorder(Path(record)) if record else None
        with content_of(path_or_bytes) as content:
            self._engine = _native.open_engine(
                os.fsencode(self._model_path if self._model_path is not None else "model"),
                content,
                max(getattr(sess_options, "intra_op_num_threads", 0), 0),
                os.fsencode(database or ""),
                max_error,
                max_divergence,
                as_ranges(dims),
                self._checks_dims,
                _custom.definitions(),
            )
        if not database and not self._engine.is_package():
            take_over_old_records(self._engine)
        self._engine.start()
        self._dtypes = {name: dtype for name, dtype, *_ in self._engine.inputs()}
        self._inputs = [node_arg(*row) for row in self._engine.inputs()]
        self._outputs = [node_arg(*row) for row in self._engine.outputs()]
        self._metadata = ModelMetadata(*self._engine.metadata())

    def _keep_arguments(self, path_or_bytes: object, sess_options: Any) -> None:
        # Libraries read these three of ONNX Runtime's session.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = path_of(path_or_bytes)
        self._sess_options = sess_options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: Any = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. A shape that no build takes is compiled first."""
        if getattr(run_options, "terminate", False):
            raise _native.Error("the run is refused, since its run_options say to terminate")
        known = [port.name for port in self._outputs]
        if unknown := [name for name in output_names or () if name not in known]:
            raise _native.Error(f"the model has no output {unknown[0]!r}; it has {known}")
        arrays = self._arrays_of(input_feed)
        results = self._engine.run(list(arrays.values()))
        if self._recorder is not None:
            self._recorder.add(arrays)

        def result_of(name: str) -> Any:
            """A sequence has an output for each of its tensors."""
            if name in results:
                return results[name]
            return [
                results[part] for i in range(len(results)) if (part := f"{name}.{i}") in results
            ]

        return [result_of(name) for name in output_names or known]

    def _require_inputs(self, feed: Mapping[str, object]) -> None:
        if feed.keys() != self._dtypes.keys():
            raise _native.Error(f"the model's inputs are {list(self._dtypes)}, not {list(feed)}")

    def _arrays_of(self, feed: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        self._require_inputs(feed)
        return {
            name: as_input(
                name, value.numpy() if is_ort_value(value := feed[name]) else value, dtype
            )
            for name, dtype in self._dtypes.items()
        }

    def tune(
        self,
        samples: Samples | None = None,
        time_budget: Duration | None = None,
        **options: Any,
    ) -> None:
        """Tunes for inputs like `samples`, and then runs with the records, as later sessions do.

        Args:
            samples: A feed for each run, or a folder of `.npz` files. By default, the folder that
                the session records into.
            time_budget: As for `hone.tune_tasks`, which also gets the `options`.
        """
        import numpy as np

        if samples is None:
            samples = self._recorder.folder if self._recorder else ()
        streams = streams_in(samples, list(self._dtypes))
        if not streams:
            raise _native.Error("tuning needs at least one sample: a feed, as run() takes")
        runs = [run for stream in streams for run in stream]
        for run in runs:
            self._require_inputs(run)
        shapes = [[list(np.shape(run[name])) for name in self._dtypes] for run in runs]
        tasks = [Task(handle) for handle in self._engine.tasks_for(shapes)]
        needs_samples = any(self._budget.values()) or (tasks and tasks[0]._handle.has_ranges)
        tune_tasks(
            tasks,
            os.fsdecode(self._engine.database()),
            time_budget=time_budget,
            sample_inputs=streams if needs_samples else None,
            **{"again": True, **self._budget, **options},
        )
        self._engine.apply_records()

    def wait(self) -> None:
        """Returns once the background has built the best code for the runs so far."""
        self._engine.wait()

    def save(self, path: StrPath) -> None:
        """Writes one package for all the shapes that have run, with the records and the metadata.

        A session runs that with no compiler, model or cache.
        """
        self._engine.save(os.fsencode(path))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """As `run`, with `OrtValue`s in and out."""
        return [as_ort_value(x) for x in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Runs on another thread, which calls `callback(outputs, user_data, error_text)`."""
        feed = dict(input_feed)

        def serve() -> None:
            try:
                outputs, problem = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, problem = [], str(error) or type(error).__name__
            callback(outputs, user_data, problem)

        threading.Thread(target=serve).start()

    def io_binding(self) -> IOBinding:
        """An empty binding of inputs and outputs."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        """Runs on the bound inputs, into the bound outputs."""
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, as the model declares them."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, as the model declares them."""
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None, since initializers are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """The model's metadata."""
        return self._metadata

    def get_session_options(self) -> Any:
        """Those that the session was given."""
        return self._sess_options or SessionOptions()

    def get_providers(self) -> list[str]:
        """Only the CPU's."""
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU has none."""
        return {PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Ignored, like the constructor's."""

    def enable_fallback(self) -> None:
        """Ignored, since there is one provider."""

    def disable_fallback(self) -> None:
        """Ignored, since there is one provider."""

    def end_profiling(self) -> str:
        """An empty name, since a session writes no profile."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        """0, since a session writes no profile."""
        return 0
