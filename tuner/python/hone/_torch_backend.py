"""The back end of torch.compile: a session for each graph and each set of its weights."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from hone import _native
from hone._database import Database
from hone._ort_types import SessionOptions
from hone._session import InferenceSession, require_sound_budget
from hone._torch_export import Refusal
from hone._torch_graph import CapturedGraph
from hone._torch_program import ExportedGraph
from hone._torch_tuning import collected_feeds
from hone._torch_weights import WeightWatch, glance_at

OPTIONS = ("database", "max_error", "max_divergence", "threads")
MOST_EXPORTS = 8
CALLS_TO_SETTLE = 16
"""Weights that keep changing must stay for this many calls before they are compiled again."""
MOST_GLANCES = 4096
MOST_DIFFERENCE = 0.02
"""From PyTorch's first results, beyond which the export is taken to be wrong."""

_EXPORTING = threading.RLock()
"""PyTorch's tracing has state for the whole process."""


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """What `torch.compile(backend="hone")` calls. Its modes are Inductor's, and change nothing."""
    settings = dict(options or {})
    if unknown := [name for name in settings if name not in OPTIONS]:
        raise _native.Error(f"hone has no option {unknown[0]!r}; use {', '.join(OPTIONS)}")
    require_sound_budget(settings.get("max_error"), settings.get("max_divergence"))
    if settings.get("database"):
        settings["database"] = Database(settings["database"]).path
        if os.path.exists(settings["database"]) and os.path.getsize(settings["database"]):
            Database(settings["database"]).record_count()
    reason: Any = module.compile_subgraph_reason
    if _has_budget(settings) and reason.graph_break:
        raise _native.Error(
            "an error budget holds for a whole model, but TorchDynamo has split this one; leave "
            "the budget out, or compile with fullgraph=True, which names the cause"
        )
    name = _name_of(module)
    try:
        graph = CapturedGraph(module, examples)
    # PyTorch has more kinds of tensors and graphs than hone knows, and runs them all itself.
    except Exception as cause:
        _log_refusal(name, cause)
        return module
    return CompiledGraph(name, module, graph, settings) if graph.computes_anything else module


def _name_of(module: GraphModule) -> str:
    for node in module.graph.nodes:
        for _, kind in node.meta.get("nn_module_stack", {}).values():
            return f"a graph with {getattr(kind, '__name__', kind)}"
    frames = module.compile_subgraph_reason.user_stack
    return f"a graph of {frames[0].name}()" if frames else "a graph"


def _has_budget(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("max_error") or settings.get("max_divergence"))


def _log_refusal(name: str, cause: object) -> None:
    logging.getLogger("hone").warning("%s runs in PyTorch: %s", name, " ".join(str(cause).split()))


def _is_like(got: Tensor, wanted: Tensor) -> bool:
    return bool(got.shape == wanted.shape and got.dtype == wanted.dtype)


def _agrees(got: Tensor, wanted: Tensor) -> bool:
    if not wanted.is_floating_point():
        # Rounding may break a tie the other way.
        return bool((got != wanted).sum() <= MOST_DIFFERENCE * wanted.numel())
    scale = float(wanted.nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0
    return bool(torch.allclose(got, wanted, 0, MOST_DIFFERENCE * scale, equal_nan=True))


@dataclass(frozen=True)
class _Instance:
    """One set of weights. Layers of one class share a graph, and each has its own."""

    watch: WeightWatch
    references: list[weakref.ref[Tensor]]
    sessions: dict[tuple[ExportedGraph, int], InferenceSession]
    """By the export and the number of threads."""


class CompiledGraph:
    def __init__(
        self, name: str, module: GraphModule, graph: CapturedGraph, settings: dict[str, Any]
    ) -> None:
        self._name, self._module, self._graph = name, module, graph
        self._threads: int | None = settings.pop("threads", None)
        self._settings = settings
        self._lock = threading.Lock()
        self._exports: list[ExportedGraph] = []
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._changes = 0
        self._glances: Counter[str] = Counter()
        self._is_refused = False

    def __call__(self, *arguments: Any) -> Any:
        if self._is_refused:
            return self._module(*arguments)
        try:
            computed = self._compute(arguments)
        except (Refusal, _native.Error) as cause:
            # If PyTorch fails too, the fault is the input's, and hone stays.
            results = self._module(*arguments)
            self._refuse(cause)
            return results
        return self._graph.results_from(arguments, computed)

    def _refuse(self, cause: Exception) -> None:
        with self._lock:
            if not self._is_refused:
                _log_refusal(self._name, cause)
            self._is_refused = True
            self._instances.clear()

    def _compute(self, arguments: Sequence[Any]) -> Sequence[Tensor]:
        export = self._export_for(arguments)
        if export is None:
            return self._export_and_compare(arguments)
        session = self._session_for(export, arguments)
        if session is None:
            return tuple(self._graph.computation(*arguments))
        return self._run(export, session, arguments)

    def _export_for(self, arguments: Sequence[Any]) -> ExportedGraph | None:
        return next((export for export in self._exports if export.takes(arguments)), None)

    def _export_and_compare(self, arguments: Sequence[Any]) -> Sequence[Tensor]:
        if len(self._exports) == MOST_EXPORTS:
            raise Refusal(f"its numbers or sizes have called for over {MOST_EXPORTS} exports")
        needs_gradients = torch.is_grad_enabled()
        computed = self._graph.computation(*arguments)
        # The graph has had its effects now, so nothing below may have it run again.
        try:
            if torch.is_grad_enabled() != needs_gradients:
                raise Refusal("it switches gradients on or off")
            with _EXPORTING:
                if self._export_for(arguments) is None and not self._is_refused:
                    self._exports.append(self._checked_export(arguments, computed))
        except Exception as cause:
            self._refuse(cause)
        return tuple(computed)

    def _checked_export(self, arguments: Sequence[Any], wanted: Sequence[Tensor]) -> ExportedGraph:
        export = ExportedGraph(self._graph, arguments, wanted)
        session = self._session_for(export, arguments)
        if session is not None:
            got = self._run(export, session, arguments)
            if not all(map(_is_like, got, wanted)):
                raise Refusal("its export to ONNX gives other shapes or types")
            if not _has_budget(self._settings) and not all(map(_agrees, got, wanted)):
                raise Refusal("its export to ONNX gives other values")
        return export

    def _run(
        self, export: ExportedGraph, session: InferenceSession, arguments: Sequence[Any]
    ) -> list[Tensor]:
        feed = dict(zip(session._dtypes, export.arrays_of(arguments), strict=True))
        if (collected := collected_feeds.get()) is not None:
            collected.setdefault(session, []).append({k: x.copy() for k, x in feed.items()})
        return export.tensors_of(session.run(None, feed))

    def _session_for(
        self, export: ExportedGraph, arguments: Sequence[Any]
    ) -> InferenceSession | None:
        weights = list(map(arguments.__getitem__, self._graph.weights))
        threads = self._threads or torch.get_num_threads()
        instance = self._instance_for(weights)
        if instance is None:
            return None
        if (export, threads) not in instance.sessions:
            options = SessionOptions()
            options.intra_op_num_threads = threads
            session = InferenceSession(export.model_with(arguments), options, **self._settings)
            instance.sessions.setdefault((export, threads), session)
        return instance.sessions[export, threads]

    def _instance_for(self, weights: Sequence[Tensor]) -> _Instance | None:
        key = tuple(map(id, weights))
        with self._lock:
            instance = self._instances.get(key)
            if instance is not None and not instance.watch.has_changed(weights):
                return instance
            self._forget(key)
            if self._changes > 1 and not self._has_settled(weights):
                return None
            # A weak reference to this keeps the weights from holding their own sessions.
            forget = weakref.WeakMethod(self._forget)
            references = [
                weakref.ref(x, lambda _: (method := forget()) and method(key)) for x in weights
            ]
            instance = self._instances[key] = _Instance(WeightWatch(weights), references, {})
            return instance

    def _forget(self, key: tuple[int, ...]) -> None:
        if self._instances.pop(key, None) is not None:
            self._changes += 1

    def _has_settled(self, weights: Sequence[Tensor]) -> bool:
        if len(self._glances) > MOST_GLANCES:
            self._glances.clear()
        glance = glance_at(weights)
        self._glances[glance] += 1
        return self._glances[glance] > CALLS_TO_SETTLE and bool(self._glances.pop(glance))
