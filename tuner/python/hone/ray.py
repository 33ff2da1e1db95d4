"""Tuning on a Ray cluster. It needs hone's `ray` extra here, and the same hone on every node."""

from collections.abc import Iterable
from contextlib import AbstractContextManager

from hone import _model, _native, _tuning
from hone._database import Database, StrPath
from hone._samples import Samples

__all__ = ["tune"]


def _open_fleet(
    address: str | None, cores: int, actors_per_node: int
) -> AbstractContextManager[object]:
    try:
        from hone._ray_fleet import open_fleet
    except ModuleNotFoundError as error:
        raise _native.Error(
            f'{error}; install hone with its ray extra: pip install ".[ray]" in its source'
        ) from error
    return open_fleet(address, cores, actors_per_node)


def tune(
    tasks: Iterable[_model.Task],
    database: StrPath,
    *,
    address: str | None = None,
    actors_per_node: int = 1,
    time_budget: _tuning.Duration | None = None,
    trials: int | None = None,
    seed: int = 0,
    again: bool = False,
    callback: _tuning.Callback | None = None,
    max_error: float | None = None,
    max_divergence: float | None = None,
    sample_inputs: Samples | None = None,
    use_budget: bool = False,
) -> Database:
    """As hone.tune_tasks(), but the nodes search, build and measure, and this process stores.

    If ray.init() has been called, it uses that cluster. Otherwise it connects to `address`, or to
    the one that Ray finds, for the time of the job. It never starts a cluster.
    """
    if actors_per_node < 1:
        raise _native.Error(f"actors_per_node is {actors_per_node}; give at least 1")
    return _tuning.run_job(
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
        use_budget,
        open_fleet=lambda cores: _open_fleet(address, cores, actors_per_node),
    )
