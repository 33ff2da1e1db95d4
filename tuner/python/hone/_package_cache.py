"""The packages that sessions have built of one model, kept between processes."""

from __future__ import annotations

import fcntl
import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hone import _native
from hone._folders import cache_root
from hone._module import Module, load_module

MOST_PACKAGES = 8
"""Of one model. Those that were used longest ago go first."""


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def stamp_of(path: str | Path) -> list[int] | None:
    """Changes when the file does."""
    with suppress(OSError):
        status = os.stat(path)
        return [status.st_size, status.st_mtime_ns]
    return None


class PackageCache:
    """A folder for the model with that hash, for this build of hone. It may vanish at any time."""

    def __init__(self, model_hash: str) -> None:
        self._build = [_native.version(), stamp_of(_native.__file__)]
        self._folder = cache_root() / model_hash[:32]

    def _file(self, name: str) -> Path:
        """Raises OSError if there can be no such file."""
        # Packages are native code, so no one else may put any here.
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        if self._folder.stat().st_uid != os.getuid():
            raise PermissionError(f"{self._folder} is another user's")
        return self._folder / name

    def _path(self, key: object, suffix: str) -> Path:
        return self._file(digest_of([self._build, key]) + suffix)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """So of several processes that want one package, one builds it and the others wait."""
        with ExitStack() as stack:
            with suppress(OSError):
                fcntl.flock(stack.enter_context(self._file("lock").open("a")), fcntl.LOCK_EX)
            yield

    def recall(self, key: object) -> Any:
        """What was noted under `key`, or None."""
        with suppress(OSError, ValueError):
            return json.loads(self._path(key, ".json").read_bytes())
        return None

    def note(self, key: object, value: object) -> None:
        with suppress(OSError, _native.Error):  # It only saves time.
            _native.write_text(os.fsencode(self._path(key, ".json")), json.dumps(value))

    def open_copy(self, name: str, source: str) -> int:
        """The descriptor of a copy of `source`, which is made unless it is there."""
        path = self._file(name)
        if not path.exists() or path.stat().st_size != os.stat(source).st_size:
            try:
                _native.copy_file(source, os.fsencode(path))
            except _native.Error as error:
                raise OSError(str(error)) from None
        return os.open(path, os.O_RDONLY)

    def find(self, key: object) -> Module | None:
        with suppress(OSError, _native.Error):  # A damaged one is built again.
            path = self._path(key, ".tar")
            os.utime(path)
            return load_module(path)
        return None

    def get(self, key: object, build: Callable[[], Module]) -> Module:
        if module := self.find(key):
            return module
        with self._locked():
            if module := self.find(key):
                return module
            module = build()
            try:
                module.save(self._path(key, ".tar"))
                self._prune()
            except (OSError, _native.Error) as error:
                logging.getLogger("hone").warning(
                    "the package is not kept: %s; set HONE_CACHE_DIR to a writable folder",
                    error,
                )
            return module

    def _prune(self) -> None:
        packages = sorted(self._folder.glob("*.tar"), key=lambda path: path.stat().st_mtime_ns)
        for package in packages[:-MOST_PACKAGES]:
            package.unlink()
