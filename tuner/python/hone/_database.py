import os
from pathlib import Path

from hone import _native

StrPath = str | os.PathLike[str]


class Database:
    """Names a tuning database. Tuning and merging create a missing one; reading it is an error."""

    def __init__(self, path: StrPath) -> None:
        self._handle = _native.Database(os.fsencode(path))
        self._path = Path(path).absolute()

    @property
    def path(self) -> Path:
        return self._path

    def record_count(self) -> int:
        return self._handle.record_count()

    def merge(self, *others: StrPath) -> int:
        """Adds all of the others' records or none, and returns how many were new."""
        return self._handle.merge([Database(other)._handle for other in others])

    def __fspath__(self) -> str:
        return str(self._path)

    def __repr__(self) -> str:
        return f"hone.Database({str(self._path)!r})"
