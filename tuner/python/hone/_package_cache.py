"""The packages that sessions have built of one model, kept between processes."""

from __future__ import annotations

import fcntl
import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hone import _native
from hone._module import Module, load_module

MOST_PACKAGES = 8
"""Of one model. Those that were used longest ago go first."""


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def stamp_of(path: str | Path) -> list[int] | None:
    """Changes when the file does."""
    with suppress(OSError):
        status = os.stat(path)
        return [status.st_size, status.st_mtime_ns]
    return None


def _root() -> Path:
    if given := os.environ.get("HONE_CACHE_DIR"):
        return Path(given)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hone")


class PackageCache:
    """A folder for the model with that hash, for this build of hone."""

    def __init__(self, model_hash: str) -> None:
        self._build = [_native.version(), stamp_of(_native.__file__)]
        try:
            self.folder = _root().absolute() / model_hash[:32]
            # Packages are native code, so no one else may put any here.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            (self.folder / "lock").touch()
            if self.folder.stat().st_uid != os.getuid():
                raise PermissionError(f"{self.folder} is another user's")
        except (OSError, RuntimeError) as error:
            logging.getLogger("hone").warning(
                "packages are not kept: %s; set HONE_CACHE_DIR to a folder that you can write",
                error,
            )
            self._temporary = tempfile.TemporaryDirectory(prefix="hone-cache-")
            self.folder = Path(self._temporary.name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """So of several processes that want one package, one builds it and the others wait."""
        with open(self.folder / "lock", "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _path(self, key: object, suffix: str) -> Path:
        return self.folder / (_digest([self._build, key]) + suffix)

    def recall(self, key: object) -> Any:
        """What was noted under `key`, or None."""
        with suppress(OSError, ValueError):
            return json.loads(self._path(key, ".json").read_bytes())
        return None

    def note(self, key: object, value: object) -> None:
        with suppress(OSError):  # It only saves time.
            self.write(self._path(key, ".json"), json.dumps(value).encode())

    def write(self, path: Path, content: bytes) -> None:
        """A reader sees all of it or none."""
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            file.write(content)
        os.replace(file.name, path)

    def find(self, key: object, beside: Path) -> Module | None:
        """`beside` is the model's folder, in which its data files must be as they were."""
        path, data = self._path(key, ".tar"), self.recall(key)
        if data is None or any(stamp_of(beside / name) != stamp for name, stamp in data.items()):
            return None
        with suppress(OSError, _native.Error):  # A damaged one is built again.
            os.utime(path)
            return load_module(path)
        return None

    def get(
        self, key: object, beside: Path, build: Callable[[], tuple[Module, Sequence[str]]]
    ) -> Module:
        """`build` gives the module, and the paths of the model's data files."""
        if module := self.find(key, beside):
            return module
        with self.locked():
            if module := self.find(key, beside):
                return module
            module, files = build()
            try:
                self._path(key, ".json").unlink(missing_ok=True)
                module.save(self._path(key, ".tar"))
                self.note(key, {os.path.relpath(file, beside): stamp_of(file) for file in files})
                self._prune()
            except (OSError, _native.Error) as error:
                logging.getLogger("hone").warning("the package is not kept: %s", error)
            return module

    def _prune(self) -> None:
        packages = sorted(self.folder.glob("*.tar"), key=lambda path: path.stat().st_mtime_ns)
        for package in packages[:-MOST_PACKAGES]:
            package.with_suffix(".json").unlink(missing_ok=True)
            package.unlink()
