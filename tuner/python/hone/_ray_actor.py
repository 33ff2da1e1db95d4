"""What runs on a node of a Ray cluster."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from hone import _native


def _rank_in_core(cpu: int) -> int:
    """0 for the first hardware thread of a core, and 1 for those that share it."""
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    with suppress(OSError):
        return int(siblings.read_text().replace("-", ",").split(",")[0].strip() != str(cpu))
    return 0


def _lock(cpu: int) -> socket.socket | None:
    """A name that the system frees with this process. Nothing ever connects to it."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0hone-cpu-{cpu}")
    except OSError:
        lock.close()
        return None
    return lock


class TuningActor:
    def __init__(self) -> None:
        self._node = _native.FleetNode()
        self._locks: dict[int, socket.socket] = {}

    def machine(self) -> str:
        """Equal for the nodes, containers among them, that share their processors."""
        with suppress(OSError):
            return Path("/proc/sys/kernel/random/boot_id").read_text()
        return socket.gethostname()

    def reserve(self, cores: int, taken: set[int]) -> list[int]:
        """Moves onto CPUs that no actor of any job has, or returns none if too few are free.

        Ray only counts cores, and leaves every process free to run on all of them.
        """
        for cpu in sorted(
            os.sched_getaffinity(0) - taken, key=lambda cpu: (_rank_in_core(cpu), cpu)
        ):
            if len(self._locks) < cores and (lock := _lock(cpu)):
                self._locks[cpu] = lock
        if len(self._locks) < cores:
            while self._locks:
                self._locks.popitem()[1].close()
            return []
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), self._locks)
        return list(self._locks)

    def handle(self, message: str) -> str:
        return self._node.handle(message)
