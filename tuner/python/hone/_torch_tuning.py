from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from hone import _native
from hone._session import InferenceSession
from hone._tuning import Duration

Feeds = dict[InferenceSession, list[dict[str, Any]]]

collected_feeds: ContextVar[Feeds | None] = ContextVar("hone feeds", default=None)


def tune_compiled(
    function: Callable[..., Any],
    samples: Iterable[Any],
    time_budget: Duration | None = None,
    **options: Any,
) -> None:
    """Tunes what `torch.compile(backend="hone")` has returned, which then runs with the records.

    Args:
        function: That, or any function that calls it. It is called under `torch.no_grad()`.
        samples: For each call, a dict of keywords, a tuple of arguments, or the one argument.
        time_budget: For each graph, as for `hone.tune_tasks`, which also gets the `options`.
    """
    import torch

    calls = list(samples)
    feeds: Feeds = {}
    # In the first pass, TorchDynamo learns which sizes vary.
    for collected in (None, feeds):
        before = collected_feeds.set(collected)
        try:
            with torch.no_grad():
                for call in calls:
                    if isinstance(call, Mapping):
                        function(**call)
                    else:
                        function(*(call if isinstance(call, tuple) else (call,)))
        finally:
            collected_feeds.reset(before)
    if not feeds:
        raise _native.Error(
            'no sample has run on hone; give at least one, and a function with backend="hone". '
            "The log says why a graph runs in PyTorch"
        )
    for session, own in feeds.items():
        session.tune(own, time_budget, **options)
