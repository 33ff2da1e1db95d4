from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hone import _native
from hone._database import StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Feed = Mapping[str, "ArrayLike"]
Samples = StrPath | Iterable[Feed | Sequence[Feed]]
"""A folder, or the feeds of runs. A list among those is a stream of its own, as a subfolder is."""


def save_run(path: Path, inputs: Feed) -> None:
    import numpy as np

    if not isinstance(inputs, Mapping):
        raise TypeError(f"expected a dict of inputs for each run, not {type(inputs).__name__}")
    # numpy.savez takes the names as keywords, and so cannot save an input that is called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in inputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(value), allow_pickle=False)


def _load(path: str, names: Sequence[str]) -> Feed:
    import numpy as np

    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {names[0]: loaded}
        with loaded:
            if len(loaded) == len(names) == 1:
                return {names[0]: loaded[loaded.files[0]]}
            return {name: loaded[name] for name in names if name in loaded}
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise _native.Error(
            f"{path}: {error}; save the run again, with numpy.savez(FILE, **inputs)"
        ) from None


def _streams_of(samples: Iterable[Feed | Sequence[Feed]]) -> list[list[Feed]]:
    loose: list[Feed] = []
    streams = [loose]
    for sample in [samples] if isinstance(samples, Mapping) else samples:
        if isinstance(sample, Sequence) and not isinstance(sample, str):
            streams.append(list(sample))
        else:
            loose.append(sample)
    return [stream for stream in streams if stream]


def streams_in(samples: Samples, names: Sequence[str]) -> list[list[Feed]]:
    """With no other arrays than those of the inputs `names`."""
    if isinstance(samples, str | os.PathLike):
        streams = _native.sample_streams(os.fsencode(samples))
        return [[_load(os.fsdecode(path), names) for path in paths] for paths in streams]
    return [
        [{name: feed[name] for name in names if name in feed} for feed in stream]
        for stream in _streams_of(samples)
    ]


@contextmanager
def sample_folder(samples: Samples | None) -> Iterator[bytes]:
    """A folder with one .npz file for each run; empty bytes without samples."""
    if samples is None or isinstance(samples, str | os.PathLike):
        yield os.fsencode(samples or "")
        return
    with tempfile.TemporaryDirectory(prefix="hone-samples-") as folder:
        for number, stream in enumerate(_streams_of(samples)):
            Path(folder, str(number)).mkdir()
            for run, inputs in enumerate(stream):
                save_run(Path(folder, str(number), f"{run}.npz"), inputs)
        yield os.fsencode(folder)
