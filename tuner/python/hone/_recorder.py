from __future__ import annotations

import logging
import os
import random
import secrets
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hone._samples import save_run

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_RUNS = 64
MOST_BYTES = 1 << 30


class Recorder:
    """Keeps a fair sample of the runs that it is shown, as a folder to tune from."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._token = secrets.token_hex(4)
        """With the process's number, it keeps the files of several sessions apart."""
        self._random = random.Random()
        self._runs = 0
        self._sizes: list[int] = []
        self._has_failed = False

    def add(self, feed: Mapping[str, NDArray[Any]]) -> None:
        self._runs += 1
        has_room = len(self._sizes) < MOST_RUNS and sum(self._sizes) < MOST_BYTES
        place = len(self._sizes) if has_room else self._random.randrange(self._runs)
        if self._has_failed or (not has_room and place >= len(self._sizes)):
            return
        self._sizes[place : place + 1] = [sum(array.nbytes for array in feed.values())]
        path = self.folder / f"{self._token}-{os.getpid()}-{place}.npz"
        partial = path.with_suffix(f".{threading.get_ident()}.partial")
        try:
            # Inputs may be private.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            partial.touch(0o600)
            try:
                save_run(partial, feed)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        except OSError as error:
            self._has_failed = True
            logging.getLogger("hone").warning(
                "%s: %s, so no more runs are recorded; name a folder that you can write",
                self.folder,
                error.strerror,
            )
