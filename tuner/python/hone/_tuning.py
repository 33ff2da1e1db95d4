from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta

from hone import _native
from hone._database import Database, StrPath
from hone._extensions import CostModel, Space, Trial, native_extensions
from hone._model import Task
from hone._samples import Samples, sample_folder

Duration = str | float | timedelta


@dataclass(frozen=True)
class Progress:
    """The state of a job after a round."""

    seconds: float
    trials: int
    task: str
    """The name of that round's task."""
    model_seconds: float
    """The weighted sum of the tasks' best times so far."""
    untuned_seconds: float
    """The same for their default schedules."""


Callback = Callable[[Progress], object]


def _seconds_in(budget: Duration | None) -> float:
    if budget is None:
        return 0
    return _native.parse_duration(
        str(budget.total_seconds() if isinstance(budget, timedelta) else budget)
    )


def run_job(
    tasks: Iterable[Task],
    database: StrPath,
    time_budget: Duration | None,
    trials: int | None,
    seed: int,
    again: bool,
    callback: Callback | None,
    max_error: float | None,
    max_divergence: float | None,
    sample_inputs: Samples | None,
    use_budget: bool,
    runner: str = "",
    open_fleet: Callable[[int], AbstractContextManager[object]] | None = None,
    extend: Callable[[list[Task]], _native.Extensions] = native_extensions,
) -> Database:
    """`open_fleet` gets the cores that each node needs."""
    tasks = list(tasks)
    handles = []
    for task in tasks:
        if not isinstance(task, Task):
            raise TypeError(f"expected tasks from hone.extract_tasks(), not {type(task).__name__}")
        handles.append(task._handle)
    if trials is not None and trials < 1:
        raise _native.Error(f"trials is {trials}; give at least 1, or None")
    for name, bound in (("max_error", max_error), ("max_divergence", max_divergence)):
        if bound is not None and sample_inputs is None:
            raise _native.Error(f"{name} is measured on sample_inputs; give both, or neither")
    seconds = _seconds_in(time_budget)
    result = Database(database)
    extensions = extend(tasks)

    def report(seconds: float, trials: int, task: str, best: float, untuned: float) -> None:
        if callback is not None:
            callback(Progress(seconds, trials, task, best, untuned))

    with (
        sample_folder(sample_inputs) as samples,
        open_fleet(handles[0].cores) if open_fleet and handles else nullcontext() as fleet,
    ):
        _native.tune_tasks(
            handles,
            result._handle,
            seconds,
            trials or 0,
            seed,
            bool(again),
            runner,
            report,
            max_error,
            max_divergence,
            samples,
            fleet,
            bool(use_budget),
            extensions,
        )
    return result


def tune_tasks(
    tasks: Iterable[Task],
    database: StrPath,
    *,
    time_budget: Duration | None = None,
    trials: int | None = None,
    seed: int = 0,
    again: bool = False,
    runner: str | None = None,
    callback: Callback | None = None,
    max_error: float | None = None,
    max_divergence: float | None = None,
    sample_inputs: Samples | None = None,
    use_budget: bool = False,
    space: Space | None = None,
    builtin_rules: bool = False,
    cost_model: CostModel | None = None,
    on_trial: Callable[[Trial], object] | None = None,
) -> Database:
    """Tunes until the first budget is spent, or for 1000 trials without one.

    The job ends sooner if no task seems to have anything left to gain, unless `use_budget` is set.
    Ctrl-C, or an exception in `callback`, ends the job with its finished rounds stored, and an
    equal call resumes it. A job that has finished is run further only with `again`. `runner` is a
    shell command that starts hone-worker on another machine.

    With `max_error`, the job also chooses each layer's arithmetic, so that the outputs stay within
    that relative error on `sample_inputs`: a folder of .npz files, or one dict of arrays per run.
    With state, a list of such dicts is one stream of runs from a reset, as is each folder.
    For a model with ranges, `sample_inputs` also show which shapes are common.
    `max_divergence` is a budget in place of `max_error`: it bounds the mean KL divergence, in nats,
    of the softmax over the first output's last axis. A decoder's samples are prompts.

    `space` is a function that applies steps to a `Schedule`, and draws its decisions from it. It is
    searched in place of the built-in rules, or beside them with `builtin_rules`. A schedule on
    which it raises `hone.Error` is passed over. `cost_model` ranks the candidates in place of
    hone's own, and `on_trial` gets each `Trial` once it is stored. All of these and `callback` run
    on the calling thread, and any other exception ends the job.
    """
    return run_job(
        tasks,
        database,
        time_budget,
        trials,
        seed,
        again,
        callback,
        max_error,
        max_divergence,
        sample_inputs,
        # The default schedule may leave nothing to gain, but a space is there to be tried.
        use_budget or space is not None,
        runner or "",
        extend=lambda all_tasks: native_extensions(
            all_tasks, space, builtin_rules, cost_model, on_trial
        ),
    )
