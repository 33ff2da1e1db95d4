"""What a user adds to a tuning job: a search space, a cost model and a callback."""

from __future__ import annotations

import hashlib
import logging
import marshal
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from hone import _native
from hone._model import Task
from hone._schedule import Schedule

Space = Callable[[Schedule], object]

PROBES = 200
"""Random schedules to draw before a space counts as having no legal one."""


@dataclass(frozen=True)
class Candidate:
    """A schedule that the search could measure next."""

    task: str
    """The name of its task."""
    trace: str
    features: tuple[float, ...]
    """What hone's own cost model sees. Their meaning may change between releases."""
    estimated_cycles: float
    """By hone's analytic model of a core."""


@dataclass(frozen=True)
class Trial:
    """A schedule that has been measured and stored."""

    task: str
    """The name of its task."""
    trace: str
    features: tuple[float, ...]
    """As those of a `Candidate`."""
    outcome: str
    """Either "timed", or how it failed."""
    detail: str
    """Why it failed."""
    seconds: float
    speedup: float
    """Over the default schedule, from interleaved timings."""
    is_best: bool
    """Whether it became the task's record."""


class CostModel(Protocol):
    """What `tune_tasks` takes as a `cost_model`."""

    def predict(self, candidates: Sequence[Candidate]) -> Sequence[float]:
        """A positive time for each, in any one unit. They are all of one task."""

    def update(self, trial: Trial) -> None:
        """Learns from a trial of this job."""


def _why_unfit(space: Space, task: Task) -> str | None:
    problem = None
    for seed in (None, *range(PROBES)):
        schedule = Schedule(task, seed)
        try:
            space(schedule)
            str(schedule)
            return None
        except _native.Error as error:
            problem = problem or f"the space has no legal schedule for {task.name}: {error}"
            if "choose" not in schedule.trace:
                break
    return problem


def _check_space(space: Space, tasks: Sequence[Task]) -> None:
    """A space may suit only some of the tasks, but one that suits none is a mistake."""
    problems = [problem for task in tasks if (problem := _why_unfit(space, task))]
    if problems and len(problems) == len(tasks):
        raise _native.Error(problems[0])
    for problem in problems:
        logging.getLogger("hone").info("%s", problem)


def _identity_of(function: object) -> str:
    """Changes with the code, so that an edited space starts a job of its own."""
    code = getattr(function, "__code__", None)
    text = marshal.dumps(code, 2) if code else type(function).__qualname__.encode()
    return hashlib.sha256(text).hexdigest()[:16]


def native_extensions(
    tasks: Sequence[Task],
    space: Space | None = None,
    builtin_rules: bool = False,
    cost_model: CostModel | None = None,
    on_trial: Callable[[Trial], object] | None = None,
) -> _native.Extensions:
    extensions = _native.Extensions()

    def refusal_of(sketch: _native.Sketch) -> str:
        try:
            if space is not None:
                space(Schedule._of(sketch))
        except _native.Error as error:
            return f"it is illegal: {error}"
        return ""

    def rank(task: str, rows: Sequence[tuple[str, Sequence[float], float]]) -> list[float]:
        candidates = [Candidate(task, trace, tuple(row), cycles) for trace, row, cycles in rows]
        times = [float(time) for time in cost_model.predict(candidates)] if cost_model else []
        if len(times) != len(rows) or not all(0 < time < math.inf for time in times):
            raise ValueError(f"predict() must give {len(rows)} positive, finite times")
        return times

    def report(
        task: str,
        trace: str,
        features: Sequence[float],
        outcome: str,
        detail: str,
        seconds: float,
        speedup: float,
        is_best: bool,
    ) -> None:
        trial = Trial(task, trace, tuple(features), outcome, detail, seconds, speedup, is_best)
        if cost_model is not None:
            cost_model.update(trial)
        if on_trial is not None:
            on_trial(trial)

    if space is not None:
        _check_space(space, tasks)
        extensions.set_space(refusal_of, builtin_rules)
        extensions.identity += f" space {_identity_of(space)} {builtin_rules:d}"
    if cost_model is not None:
        extensions.set_rank(rank)
        extensions.identity += f" costs {_identity_of(cost_model.predict)}"
    if cost_model is not None or on_trial is not None:
        extensions.set_on_trial(report)
    return extensions
