"""Puts hone under the libraries that use ONNX Runtime."""

from __future__ import annotations

import functools
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakSet

from hone import _native
from hone._database import StrPath
from hone._io_binding import IOBinding
from hone._recorder import Recorder
from hone._session import PROVIDER, InferenceSession, require_sound_budget
from hone._tuning import Duration

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

MODEL_CHANGING_OPTIONS = (
    "add_initializer",
    "add_external_initializers",
    "add_external_initializers_from_files_in_memory",
    "register_custom_ops_library",
)
"""Session options cannot be asked whether these were called, so the patch watches them."""
WEIGHT_CHANGING_RUN_OPTION = "add_active_adapter"


class _AcceptsOriginals(type):
    def __instancecheck__(cls, instance: object) -> bool:
        original = vars(cls).get("_original")
        return super().__instancecheck__(instance) or bool(
            original and isinstance(instance, original)
        )


class _PatchedSession(InferenceSession, metaclass=_AcceptsOriginals):
    """hone's session, until it meets what only ONNX Runtime's can run."""

    _patch: ClassVar[Patch]
    _original: ClassVar[Callable[..., Any]]
    _checks_dims = False

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ) -> None:
        self._source = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else os.path.abspath(path_or_bytes)
        )
        self._arguments = (sess_options, providers, provider_options)
        self._keywords = others
        self._fallback: Any = None
        self._keep_arguments(path_or_bytes, sess_options)
        try:
            self._patch._require_plain(sess_options, providers)
            super().__init__(path_or_bytes, sess_options, **self._patch._settings)
            if untyped := [name for name, dtype in self._dtypes.items() if dtype in ("", "string")]:
                raise _native.Error(f"input {untyped[0]!r} is no tensor of numbers")
        except _native.Error as error:
            if self._patch._is_strict:
                raise
            self._fall_back(self._open_original(), error)
            return
        if self._patch._record and not self._engine.is_package():
            name = f"{Path(self._model_path or 'model').stem}-{self._engine.graph_hash()[:8]}"
            self._recorder = Recorder(Path(self._patch._record, name))
            self._patch._recording.append(self)
        self._patch._sessions.add(self)

    def _open_original(self) -> Any:
        is_gone = isinstance(self._source, str) and not os.path.exists(self._source)
        source = (
            self._engine.graph_bytes() if is_gone and hasattr(self, "_engine") else self._source
        )
        return type(self)._original(source, *self._arguments, **self._keywords)

    def _fall_back(self, session: Any, error: Exception) -> None:
        self._fallback = session
        self._inputs, self._outputs = session.get_inputs(), session.get_outputs()
        self._metadata = session.get_modelmeta()
        self._patch._sessions.discard(self)
        cause = " ".join(
            str(error).removeprefix(f"{os.path.abspath(self._model_path or '')}: ").split()
        )
        name = self._model_path or "a model"
        logging.getLogger("hone").warning("%s runs on ONNX Runtime: %s", name, cause)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: Any = None,
    ) -> list[NDArray[Any]]:
        session = self._fallback
        if session is not None:
            return list(session.run(output_names, input_feed, run_options))
        try:
            self._patch._require_unchanged(run_options)
            return super().run(output_names, input_feed, run_options)
        except _native.Error as error:
            if self._patch._is_strict or error.kind is _native.ErrorKind.BAD_VALUE:
                raise
            # If ONNX Runtime refuses the run too, the fault is the input's, and hone stays.
            session = self._open_original()
            outputs = list(session.run(output_names, input_feed, run_options))
            self._fall_back(session, error)
            return outputs

    def get_providers(self) -> list[str]:
        return list(self._fallback.get_providers()) if self._fallback else super().get_providers()

    def io_binding(self) -> IOBinding:
        binding: IOBinding = self._fallback.io_binding() if self._fallback else super().io_binding()
        return binding

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if isinstance(iobinding, IOBinding):
            return super().run_with_iobinding(iobinding, run_options)
        self._fallback.run_with_iobinding(iobinding, run_options)

    def __getattr__(self, name: str) -> Any:
        if vars(self).get("_fallback") is None:
            raise AttributeError(f"hone's InferenceSession has no {name!r}")
        return getattr(self._fallback, name)


class Patch:
    """What `hone.patch_onnxruntime` returns. As a context manager, it undoes itself at the end."""

    _latest: ClassVar[Patch | None] = None

    def __init__(
        self, is_strict: bool, record: StrPath | None, settings: Mapping[str, Any]
    ) -> None:
        import onnxruntime

        if Patch._latest is not None:
            Patch._latest.undo()
        Patch._latest = self
        self._is_strict, self._settings = is_strict, settings
        self._record = record and os.path.abspath(record)
        self._sessions: WeakSet[InferenceSession] = WeakSet()
        self._recording: list[InferenceSession] = []
        """These outlive their library's objects, so that they can still be tuned."""
        self._changed: WeakSet[object] = WeakSet()
        self._others = set(onnxruntime.get_available_providers()) - {
            PROVIDER,
            "AzureExecutionProvider",
        }
        self._replaced: list[tuple[object, str, object]] = []
        for name in MODEL_CHANGING_OPTIONS:
            self._watch(onnxruntime.SessionOptions, name)
        self._watch(onnxruntime.RunOptions, WEIGHT_CHANGING_RUN_OPTION)

        class Session(_PatchedSession):
            _patch = self
            _original = onnxruntime.InferenceSession

        class Binding(IOBinding, metaclass=_AcceptsOriginals):
            _original = onnxruntime.IOBinding

            def __new__(cls, session: Any) -> Any:
                session = getattr(session, "_fallback", None) or session
                is_own = isinstance(session, InferenceSession)
                return super().__new__(cls) if is_own else cls._original(session)

        self._classes = {"InferenceSession": Session, "IOBinding": Binding}
        self._swap_classes(is_undone=False)

    def _swap_classes(self, is_undone: bool) -> None:
        """Also in the modules that have imported them by name."""
        for name, own in self._classes.items():
            original = vars(own)["_original"]
            old, new = (own, original) if is_undone else (original, own)
            for module_name, module in list(sys.modules.items()):
                is_internal = module_name.startswith("onnxruntime.")
                if not is_internal and getattr(module, "__dict__", {}).get(name) is old:
                    setattr(module, name, new)

    def _watch(self, options_class: type, name: str) -> None:
        if (method := getattr(options_class, name, None)) is None:
            return

        @functools.wraps(method)
        def watched(options: object, *arguments: Any, **keywords: Any) -> Any:
            self._changed.add(options)
            return method(options, *arguments, **keywords)

        self._replaced.append((options_class, name, vars(options_class)[name]))
        setattr(options_class, name, watched)

    def _require_unchanged(self, options: object) -> None:
        if options in self._changed:
            raise _native.Error("its options bring weights or operators of their own")

    def _require_plain(self, options: Any, providers: Sequence[Any] | None) -> None:
        self._require_unchanged(options)
        if getattr(options, "optimized_model_filepath", ""):
            raise _native.Error("its options ask for ONNX Runtime's optimized model")
        names = [one if isinstance(one, str) else one[0] for one in providers or ()]
        if others := [name for name in names if name in self._others]:
            raise _native.Error(f"it asks for {others[0]}")

    @property
    def sessions(self) -> list[InferenceSession]:
        """Those that libraries have made, and that hone runs."""
        return list(self._sessions)

    def tune(self, time_budget: Duration | None = None, **options: Any) -> None:
        """Tunes each model on its recorded runs, with `time_budget` for each."""
        by_folder: dict[Path, list[InferenceSession]] = {}
        for session in self.sessions:
            if session._recorder is not None and any(session._recorder.folder.glob("*.npz")):
                by_folder.setdefault(session._recorder.folder, []).append(session)
        if not by_folder:
            raise _native.Error(
                "no run has been recorded; give patch_onnxruntime a folder as record=, and use "
                "the library first"
            )
        for first, *others in by_folder.values():
            first.tune(time_budget=time_budget, **options)
            for session in others:
                session._engine.apply_records()

    def undo(self) -> None:
        """Later sessions are ONNX Runtime's again."""
        self._swap_classes(is_undone=True)
        while self._replaced:
            setattr(*self._replaced.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def patch_onnxruntime(
    *,
    strict: bool = False,
    record: StrPath | None = None,
    database: StrPath | None = None,
    max_error: float | None = None,
    max_divergence: float | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
) -> Patch:
    """Makes each later `onnxruntime.InferenceSession` one of hone's, with these settings.

    A model that hone cannot take runs on ONNX Runtime, with one line in the log. A further call
    replaces the settings.

    Args:
        strict: Makes such a model an error.
        record: A folder that receives samples of each model's runs, for `Patch.tune`.
        dims: Each model takes the ranges of the names that it has. The other settings are those of
            `hone.InferenceSession`.
    """
    require_sound_budget(max_error, max_divergence)
    budget = {"max_error": max_error, "max_divergence": max_divergence}
    return Patch(
        strict, record, {"database": database and os.path.abspath(database), "dims": dims, **budget}
    )
