"""Sessions of 0.2 kept their records in the cache, under the SHA-256 of the model's file."""

from __future__ import annotations

import hashlib
import logging
import os
from pathlib import Path

from hone import _native
from hone._database import Database


def _move(source: Path, destination: Path) -> None:
    try:
        if source.stat().st_uid == os.getuid():
            destination.parent.mkdir(0o700, parents=True, exist_ok=True)
            Database(destination).merge(source)
            source.unlink()
    except (OSError, _native.Error) as error:
        # Another process may have just moved it.
        if source.exists():
            logging.getLogger("hone").warning("the records stay in %s: %s", source, error)


def take_over_old_records(engine: _native.Engine) -> None:
    """Rescues every model's from the cache, and merges this model's into its own database."""
    sessions = Path(os.fsdecode(_native.records_folder()))
    for stranded in Path(os.fsdecode(_native.cache_root())).glob("*/tuning.db"):
        _move(stranded, sessions / f"0.2-{stranded.parent.name}.db")
    if any(sessions.glob("0.2-*.db")):
        own = sessions / f"0.2-{hashlib.sha256(engine.graph_bytes()).hexdigest()[:32]}.db"
        _move(own, Path(os.fsdecode(engine.database())))
