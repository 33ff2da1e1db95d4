"""The files of a session's model, as they were when it began."""

from __future__ import annotations

import hashlib
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hone import _native
from hone._database import StrPath
from hone._package_cache import PackageCache, digest_of


class _OpenFile:
    """It stays the same file when its name is deleted, or given to another."""

    def __init__(self, descriptor: int) -> None:
        self.path = f"/proc/self/fd/{descriptor}"
        weakref.finalize(self, os.close, descriptor)

    def content_hash(self) -> str:
        with open(self.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


class _KeptFile:
    """Known by its content. A copy in the cache keeps that when the file is written into."""

    def __init__(self, name: StrPath, content: bytes | None = None) -> None:
        self._name = name
        try:
            self.original = _OpenFile(
                os.open(name, os.O_RDONLY) if content is None else os.memfd_create("model")
            )
            if content is not None:
                Path(self.original.path).write_bytes(content)
            self.hash = self.original.content_hash()
        except OSError as error:
            raise _native.Error(f"{name}: {error.strerror}; name a model's file") from None
        self._copy: _OpenFile | None = None

    def keep_in(self, cache: PackageCache) -> None:
        # Without room for a copy, the original serves for as long as it stays unchanged.
        with suppress(OSError):
            self._copy = _OpenFile(cache.open_copy(self.hash, self.original.path))

    @contextmanager
    def unchanged(self) -> Iterator[str]:
        """A path that has the content throughout."""
        if self._copy is not None and self._copy.content_hash() == self.hash:
            yield self._copy.path
            return
        self._require_unchanged()
        yield self.original.path
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self.original.content_hash() != self.hash:
            raise _native.Error(
                f"{self._name} has changed since the session began; start a new one"
            )


class ModelFiles:
    """A model's own file and its data files, and the cache of all models with their content."""

    def __init__(self, model: StrPath | bytes) -> None:
        self.path = Path("model" if isinstance(model, bytes) else model).absolute()
        own = _KeptFile("model", model) if isinstance(model, bytes) else _KeptFile(model)
        self.graph_hash = own.hash
        self.cache = PackageCache(own.hash)
        self.inputs, self.outputs, self.operators, locations = self.cache.recall(
            "ports"
        ) or self._read_ports(own)
        self._files = {"": own}
        for location in () if isinstance(model, bytes) else locations:
            # One that is missing is an error only if a build reads it.
            with suppress(_native.Error):
                found = _native.locate_data(os.fsencode(self.path), os.fsencode(location))
                self._files[location] = _KeptFile(os.fsdecode(found))
        if locations:
            self.cache = PackageCache(
                digest_of({name: file.hash for name, file in self._files.items()})
            )
        for file in self._files.values():
            file.keep_in(self.cache)

    def _read_ports(self, own: _KeptFile) -> list[Any]:
        with own.unchanged() as copy:
            *rows, locations = _native.ports(os.fsencode(self.path), copy)
        ports = [*rows, [os.fsdecode(location) for location in locations]]
        self.cache.note("ports", ports)
        return ports

    @contextmanager
    def copies(self) -> Iterator[dict[str, str]]:
        """What `load_copies` takes."""
        with ExitStack() as stack:
            yield {
                name: stack.enter_context(file.unchanged()) for name, file in self._files.items()
            }
