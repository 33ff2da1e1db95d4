"""Tunes and compiles with the hone command."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from peers.workloads import Workload


def hone(command: str, workload: Workload, threads: int, *flags: object) -> None:
    shapes = " ".join(f"{name}:{list(array.shape)}" for name, array in workload.inputs.items())
    words = [
        os.environ["HONE"],
        command,
        workload.path,
        f"--target=llvm -num-cores={threads}",
        f"--input-shapes={shapes}",
        *flags,
    ]
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)


def tune(workload: Workload, threads: int, seconds: float) -> Path:
    """Starts from an empty database. A finished job is not run again."""
    database = workload.folder / "hone.db"
    if not database.exists():
        unfinished = database.with_suffix(".unfinished")
        unfinished.unlink(missing_ok=True)
        hone("tune", workload, threads, "--time-budget", seconds, "-o", unfinished)
        unfinished.rename(database)
    return database


def compile_as_of(workload: Workload, threads: int, database: Path, seconds: float) -> Path:
    """The package that the job would have given, had it stopped that long after its first trial."""
    earlier = workload.folder / "earlier.db"
    shutil.copy(database, earlier)
    with closing(sqlite3.connect(earlier)) as connection, connection:
        connection.execute(
            "DELETE FROM trials WHERE unix_time >= (SELECT min(unix_time) FROM trials) + ?",
            [seconds],
        )
        if seconds == 0:
            connection.execute("DELETE FROM groupings")
    package = workload.folder / f"hone-{seconds:g}.tar"
    hone("compile", workload, threads, "--tuning-records", earlier, "-o", package)
    earlier.unlink()
    return package
