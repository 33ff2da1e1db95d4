"""Which pages of privately mapped files this process has written. The others cannot differ."""

from __future__ import annotations

import mmap
import os
import resource
from collections.abc import Sequence
from pathlib import Path

import numpy as np

Span = tuple[int, int]
"""An address and a number of bytes."""

PAGEMAP = "/proc/self/pagemap"
ENTRY_BYTES = 8
# In the last byte of an entry.
PRESENT, SWAPPED, OF_A_FILE = 0x80, 0x40, 0x20


def _private_file_mappings() -> list[range]:
    mappings = []
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, inode = line.split()[:5]
        if permissions.endswith(b"p") and int(inode):
            mappings.append(range(*(int(address, 16) for address in addresses.split(b"-"))))
    return mappings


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
        mappings = _private_file_mappings() if spans and os.access(PAGEMAP, os.R_OK) else []
        self._unmapped: list[Span] = []
        pages: dict[range, list[int]] = {}
        for start, size in spans:
            last = start + size - 1
            mapping = next((m for m in mappings if start in m and last in m), None)
            if mapping is None:
                self._unmapped.append((start, size))
            else:
                pages.setdefault(mapping, []).extend(x // mmap.PAGESIZE for x in (start, last))
        self._pages = [range(min(ends), max(ends) + 1) for ends in pages.values()]
        self._faults: int | None = None
        self._written: list[Span] = []

    def changeable(self) -> list[Span]:
        """Covers each byte of the spans that is not simply its file's."""
        # The first write to a page is a fault.
        if self._pages and (faults := _page_faults()) != self._faults:
            with open(PAGEMAP, "rb", buffering=0) as file:
                runs = [_written_runs(file.fileno(), pages) for pages in self._pages]
            self._faults, self._written = faults, [span for own in runs for span in own]
        return self._unmapped + self._written
