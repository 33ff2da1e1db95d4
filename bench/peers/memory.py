"""The memory that an engine takes to load and run a model, in a process of its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from peers.engines import HonePackage, onnx_runtime
from peers.workloads import Workload


def megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match, f"the kernel does not report {field}"
    return int(match[1]) * 1024 / 1e6


def growth(workload: Workload, threads: int, package: Path | None) -> tuple[float, float]:
    before = megabytes("VmRSS")
    engine = HonePackage(workload, package) if package else onnx_runtime(workload, threads)
    for _ in range(3):
        engine()
    return megabytes("VmHWM") - before, megabytes("VmRSS") - before


def peak_and_steady(workload: Workload, threads: int, package: Path | None) -> tuple[float, float]:
    """Resident MB beyond Python and NumPy, of a package or else of ONNX Runtime."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(growth, workload, threads, package).result()
