"""Trials per second on a local Ray cluster of one node and of two, and the driver's cost per trial.

Run it after scripts/test: PYTHONPATH=build/python build/venv/bin/python bench/fleet.py MODEL
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from unittest import mock

import hone
from local_ray import LocalCluster, local_cluster


@dataclass
class Reading:
    trials: int
    seconds: float
    cpu_seconds: float
    """Of all the driver's threads, Ray's among them."""
    busy_seconds: float
    """In which the driver was not waiting for a node. That includes waiting for the disk."""


def steady_rates(tasks: list[hone.Task], seconds: float, address: str, actors: int) -> list[float]:
    """Trials per second, and CPU and busy milliseconds per trial, once every task has begun."""
    import ray

    readings: list[Reading] = []
    begun: set[str] = set()
    idle_seconds = 0.0
    wait = ray.wait

    def timed_wait(*arguments: Any, **keywords: Any) -> Any:
        nonlocal idle_seconds
        start = time.monotonic()
        result = wait(*arguments, **keywords)
        idle_seconds += time.monotonic() - start
        return result

    def read(progress: hone.Progress) -> None:
        now = time.monotonic()
        begun.add(progress.task)
        if len(begun) == len({task.name for task in tasks}):
            readings.append(Reading(progress.trials, now, time.process_time(), now - idle_seconds))
        if readings and now - readings[0].seconds > seconds:
            raise TimeoutError

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(ray, "wait", timed_wait),
        suppress(TimeoutError),
    ):
        hone.ray.tune(
            tasks,
            f"{folder}/t.db",
            address=address,
            actors_per_node=actors,
            time_budget="1d",
            callback=read,
        )
    first, last = readings[0], readings[-1]
    trials = last.trials - first.trials
    return [
        trials / (last.seconds - first.seconds),
        1e3 * (last.cpu_seconds - first.cpu_seconds) / trials,
        1e3 * (last.busy_seconds - first.busy_seconds) / trials,
    ]


def measure(
    cluster: LocalCluster, tasks: list[hone.Task], seconds: float, nodes: int, actors: int = 1
) -> list[float]:
    started = [cluster.add_node(cpus=actors) for _ in range(nodes)]
    try:
        return steady_rates(tasks, seconds, cluster.address, actors)
    finally:
        for node in started:
            cluster.remove(node)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=30, help="of each job")
    parser.add_argument("--repeat", type=int, default=3, help="pairs of jobs, in turn")
    parser.add_argument(
        "--crowd",
        type=int,
        default=0,
        help="also run this many actors, which share the cores, for the driver's CPU time alone",
    )
    arguments = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("two nodes need two cores")
    logging.getLogger("hone").setLevel(logging.ERROR)
    tasks = hone.extract_tasks(hone.load(arguments.model), "llvm -num-cores=1")
    with local_cluster() as cluster:
        pairs = [
            [measure(cluster, tasks, arguments.seconds, nodes) for nodes in (1, 2)]
            for _ in range(arguments.repeat)
        ]
        print("nodes  trials/s  driver CPU ms/trial  driver busy ms/trial  nodes it could feed")
        for nodes, runs in enumerate(zip(*pairs, strict=True), 1):
            rate, cpu, busy = map(statistics.median, zip(*runs, strict=True))
            capacity = 1e3 / max(cpu, busy) / (rate / nodes)
            print(f"{nodes:5} {rate:9.1f} {cpu:20.2f} {busy:21.2f} {capacity:20.0f}")
        ratios = sorted(two[0] / one[0] for one, two in pairs)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"two nodes over one: {statistics.median(ratios):.2f} ({spread})")
        if arguments.crowd:
            cpu = measure(cluster, tasks, arguments.seconds, 1, arguments.crowd)[1]
            print(f"with {arguments.crowd} actors: {cpu:.2f} ms of the driver's CPU per trial")


if __name__ == "__main__":
    main()
