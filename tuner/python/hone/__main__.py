"""The hone command: it becomes the program inside this package."""

import os
import sys
from pathlib import Path

from hone import _native


def _become(name: str) -> None:
    program = Path(_native.__file__).with_name("bin") / name
    # This Python is the one that has the ray extra, if any has.
    os.execve(program, [name, *sys.argv[1:]], {"HONE_PYTHON": sys.executable, **os.environ})


def _hone() -> None:
    _become("hone")


def _worker() -> None:
    _become("hone-worker")


if __name__ == "__main__":
    _hone()
