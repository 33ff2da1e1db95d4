"""Which privately mapped pages may differ: those written here, or all of a changed file."""

from __future__ import annotations

import contextlib
import mmap
import os
import resource
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

Span = tuple[int, int]
"""An address and a number of bytes."""

PAGEMAP = "/proc/self/pagemap"
ENTRY_BYTES = 8
# In the last byte of an entry.
PRESENT, SWAPPED, OF_A_FILE = 0x80, 0x40, 0x20
TICK_NS = 2 * 10**9
"""Of the coarsest clock of a file system. Two writes within one tick may get the same time."""


def _private_file_mappings() -> dict[range, bytes]:
    paths = {}
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, inode, *path = line.split(maxsplit=5)
        if permissions.endswith(b"p") and int(inode):
            paths[range(*(int(address, 16) for address in addresses.split(b"-")))] = path[0]
    return paths


def _stamp_of(path: bytes) -> tuple[int, int] | None:
    """Differs after any later write to the file. None where that is not certain."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    is_fresh = time.time_ns() - status.st_ctime_ns < TICK_NS
    return None if is_fresh else (status.st_ino, status.st_ctime_ns)


def _flush(path: bytes) -> None:
    """A write through a shared mapping changes the file's time only if its page was clean."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        os.fsync(file)


def _page_faults() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt


def _written_runs(pagemap: int, pages: range) -> list[Span]:
    entries = os.pread(pagemap, len(pages) * ENTRY_BYTES, pages.start * ENTRY_BYTES)
    flags = np.frombuffer(entries, np.uint8)[ENTRY_BYTES - 1 :: ENTRY_BYTES].copy()
    is_written = (flags & (PRESENT | SWAPPED) != 0) & (flags & OF_A_FILE == 0)
    edges = np.flatnonzero(np.diff(is_written, prepend=False, append=False)) + pages.start
    runs = (edges * mmap.PAGESIZE).reshape(-1, 2).tolist()
    return [(start, stop - start) for start, stop in runs]


class MappedPages:
    def __init__(self, spans: Sequence[Span]) -> None:
        # Some sandboxes hide it, and then any byte may have been written.
        mappings = _private_file_mappings() if spans and os.access(PAGEMAP, os.R_OK) else {}
        self._unwatched: list[Span] = []
        self._stamps: dict[bytes, tuple[int, int] | None] = {}
        pages: dict[range, list[int]] = {}
        for start, size in spans:
            last = start + size - 1
            mapping = next((m for m in mappings if start in m and last in m), None)
            if mapping is None or not self._watch_file(mappings[mapping]):
                self._unwatched.append((start, size))
            else:
                pages.setdefault(mapping, []).extend(x // mmap.PAGESIZE for x in (start, last))
        self._pages = [range(min(ends), max(ends) + 1) for ends in pages.values()]
        self._faults: int | None = None
        self._written: list[Span] = []

    def _watch_file(self, path: bytes) -> bool:
        if path not in self._stamps:
            self._stamps[path] = _stamp_of(path)
            if self._stamps[path]:
                _flush(path)
        return self._stamps[path] is not None

    def are_files_unchanged(self) -> bool:
        return all(_stamp_of(path) == stamp for path, stamp in self._stamps.items())

    def changeable(self) -> list[Span]:
        """Covers each byte of the spans that may change while the files do not."""
        # The first write to a page is a fault.
        if self._pages and (faults := _page_faults()) != self._faults:
            with open(PAGEMAP, "rb", buffering=0) as file:
                runs = [_written_runs(file.fileno(), pages) for pages in self._pages]
            self._faults, self._written = faults, [span for own in runs for span in own]
        return self._unwatched + self._written
