from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hone import _native
from hone._database import StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Samples = StrPath | Iterable[Mapping[str, "ArrayLike"]]


def _save(path: Path, inputs: Mapping[str, ArrayLike]) -> None:
    import numpy as np

    if not isinstance(inputs, Mapping):
        raise TypeError(f"expected a dict of inputs for each run, not {type(inputs).__name__}")
    # numpy.savez takes the names as keywords, and so cannot save an input that is called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in inputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(value), allow_pickle=False)


def runs_in(samples: Samples) -> list[Mapping[str, ArrayLike]]:
    import numpy as np

    if not isinstance(samples, str | os.PathLike):
        return [samples] if isinstance(samples, Mapping) else list(samples)
    runs: list[Mapping[str, ArrayLike]] = []
    for path in map(os.fsdecode, _native.sample_files(os.fsencode(samples))):
        try:
            with np.load(path) as arrays:
                runs.append(dict(arrays))
        except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise _native.Error(
                f"{path}: {error}; save the run again, with numpy.savez(FILE, **inputs)"
            ) from None
    return runs


@contextmanager
def sample_folder(samples: Samples | None) -> Iterator[bytes]:
    """A folder with one .npz file for each run; empty bytes without samples."""
    if samples is None or isinstance(samples, str | os.PathLike):
        yield os.fsencode(samples or "")
        return
    with tempfile.TemporaryDirectory(prefix="hone-samples-") as folder:
        for number, inputs in enumerate(samples):
            _save(Path(folder, f"{number:06}.npz"), inputs)
        yield os.fsencode(folder)
