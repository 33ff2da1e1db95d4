"""Where sessions keep what can be made again, and what cannot."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from hone import _native
from hone._database import Database


def cache_root() -> Path:
    if given := os.environ.get("HONE_CACHE_DIR"):
        return Path(given).absolute()
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "hone"
    ).absolute()


def _records_path(model_hash: str) -> Path:
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(data, "hone", "sessions", f"{model_hash[:32]}.db").absolute()


def make_records_folder(records: Path) -> None:
    try:
        records.parent.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _native.Error(
            f"{records.parent}: {error.strerror}; set XDG_DATA_HOME to a folder that you can "
            "write, or give the session a database"
        ) from None


def default_records(model_hash: str) -> Path:
    """The database of a model's sessions. It first rescues every model's from the cache."""
    own = _records_path(model_hash)
    for stranded in cache_root().glob("*/tuning.db"):
        records = _records_path(stranded.parent.name)
        try:
            if stranded.stat().st_uid == os.getuid():
                make_records_folder(records)
                Database(records).merge(stranded)
                stranded.unlink()
        except (OSError, _native.Error) as error:
            # Another process may have just moved it.
            if records == own and stranded.exists():
                logging.getLogger("hone").warning("the records stay in the cache: %s", error)
                own = own if own.exists() else stranded
    return own
