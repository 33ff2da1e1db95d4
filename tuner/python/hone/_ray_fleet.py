"""Actors on a Ray cluster as the Fleet of tuner/fleet/fleet.h, which does all the scheduling."""

import itertools
import logging
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hone._native import Error
from hone._ray_actor import TuningActor

SCAN_SECONDS = 2
# How long the job waits for its first actor, and then for the others. Later ones still join.
FIRST_START_SECONDS = 120
OTHER_START_SECONDS = 10
RESERVE_SECONDS = 30
RESTARTS_PER_ACTOR = 3


class Kind(IntEnum):
    JOINED = 0
    REPLIED = 1
    LOST = 2
    LEFT_OUT = 3
    WARNING = 4


Event = tuple[int, int, str]


@dataclass
class Actor:
    handle: Any
    node_id: str
    name: str
    machine: str | None = None
    """None until it has started."""
    cpus: list[int] = field(default_factory=list)


def _cause(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    # A traceback ends with its cause, and Ray's other messages start with it.
    if any('File "' in line for line in lines):
        return lines[-1]
    return (
        "its actor has died or cannot be reached" if isinstance(error, RayActorError) else lines[0]
    )


class RayFleet:
    def __init__(self, cores: int, actors_per_node: int) -> None:
        self._cores = cores
        self._actors_per_node = actors_per_node
        self._actor_class: Any = ray.remote(TuningActor)
        self._numbers = itertools.count()
        self._actors: dict[int, Actor] = {}
        self._calls: dict[Any, int] = {}
        self._events: deque[Event] = deque()
        self._known_nodes: set[str] = set()
        self._vacancies: Counter[str] = Counter()
        self._restarts: Counter[str] = Counter()
        self._next_scan = 0.0

    def await_actors(self) -> None:
        self._scan()
        deadline = time.monotonic() + FIRST_START_SECONDS
        while self._calls and time.monotonic() < deadline:
            self._collect(0.1)
            if any(actor.machine for actor in self._actors.values()):
                deadline = min(deadline, time.monotonic() + OTHER_START_SECONDS)
        for number in self._calls.values():
            text = f"{self._actors[number].name} for now: other work holds its CPUs"
            self._events.append((Kind.LEFT_OUT, number, text))

    def send(self, node: int, message: str) -> None:
        if node in self._actors:
            self._calls[self._actors[node].handle.handle.remote(message)] = node

    def receive(self, seconds: float) -> Event | None:
        if not self._events:
            if time.monotonic() >= self._next_scan:
                self._scan()
            self._collect(seconds)
        return self._events.popleft() if self._events else None

    def dismiss(self, node: int) -> None:
        self._calls = {call: owner for call, owner in self._calls.items() if owner != node}
        if actor := self._actors.pop(node, None):
            ray.kill(actor.handle)

    def close(self) -> None:
        for node in list(self._actors):
            self.dismiss(node)

    def _scan(self) -> None:
        self._next_scan = time.monotonic() + SCAN_SECONDS
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            node_id, cpus = node["NodeID"], int(node["Resources"].get("CPU", 0))
            if not node["Alive"] or cpus == 0:
                continue
            name = f"node {node_id[:8]} on {node['NodeManagerHostname']}"
            if node_id not in self._known_nodes:
                self._known_nodes.add(node_id)
                self._vacancies[node_id] = min(self._actors_per_node, cpus // self._cores)
                if cpus < self._cores:
                    text = f"{name}: num-cores is {self._cores}, but it offers only {cpus}"
                    self._events.append((Kind.LEFT_OUT, -1, text))
            for _ in range(self._vacancies.pop(node_id, 0)):
                self._start(node_id, name)

    def _start(self, node_id: str, name: str) -> None:
        handle = self._actor_class.options(
            num_cpus=self._cores,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
        ).remote()
        number = next(self._numbers)
        self._actors[number] = Actor(handle, node_id, name)
        self._calls[handle.machine.remote()] = number

    def _collect(self, seconds: float) -> None:
        if not self._calls:
            return time.sleep(seconds)
        for call in ray.wait(list(self._calls), timeout=seconds)[0]:
            number = self._calls.pop(call)
            try:
                result = ray.get(call)
                if self._actors[number].machine is None:
                    self._admit(number, result)
                else:
                    self._events.append((Kind.REPLIED, number, result))
            except RayError as error:
                self._lose(number, _cause(error))

    def _admit(self, number: int, machine: str) -> None:
        actor = self._actors[number]
        neighbours = [other for other in self._actors.values() if other.machine == machine]
        taken = {cpu for other in neighbours for cpu in other.cpus}
        reserving = actor.handle.reserve.remote(self._cores, taken)
        actor.cpus = ray.get(reserving, timeout=RESERVE_SECONDS)
        actor.machine = machine
        if not actor.cpus:
            text = f"{actor.name} has no {self._cores} CPUs to itself, so its timings are noisy"
            self._events.append((Kind.WARNING, number, text))
        self._events.append((Kind.JOINED, number, actor.name))

    def _lose(self, number: int, cause: str) -> None:
        actor = self._actors[number]
        self.dismiss(number)
        if actor.machine is None:
            return self._events.append((Kind.LEFT_OUT, number, f"{actor.name}: {cause}"))
        self._events.append((Kind.LOST, number, cause))
        self._restarts[actor.node_id] += 1
        if self._restarts[actor.node_id] <= RESTARTS_PER_ACTOR * self._actors_per_node:
            self._vacancies[actor.node_id] += 1


@contextmanager
def open_fleet(address: str | None, cores: int, actors_per_node: int) -> Iterator[RayFleet]:
    connects = not ray.is_initialized()
    if connects:
        _connect(address or "auto")
    fleet = RayFleet(cores, actors_per_node)
    try:
        fleet.await_actors()
        yield fleet
    finally:
        fleet.close()
        if connects:
            ray.shutdown()


def _connect(address: str) -> None:
    advice = "start a cluster with 'ray start --head', and name it as HOST:PORT or auto"
    if address == "auto":
        # Ray would read this itself, after the checks below.
        address = os.environ.get("RAY_ADDRESS") or address
    if address == "local":
        raise Error(f"hone starts no Ray cluster of its own; {advice}")
    try:
        _probe(address)
        ray.init(address=address, logging_level=logging.WARNING)
    except (OSError, ValueError, RuntimeError, ImportError, RayError) as error:
        raise Error(f"cannot reach Ray at {address!r} ({_cause(error)}); {advice}") from error


def _probe(address: str) -> None:
    """Ray itself tries a wrong address for many minutes."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname is None or parts.port is None:
            raise ValueError("that is no address")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
