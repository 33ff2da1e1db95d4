"""What may stand for a model: a path, or the model itself."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from hone import _native
from hone._database import StrPath

Content = tuple[bytes, dict[str, int]]
"""A model's bytes, and the descriptors of its data files."""


@dataclass(frozen=True)
class TorchModel:
    """An ONNX graph, and PyTorch's tensors in the order of its data file."""

    graph: bytes
    weights: Iterable[Any]


def path_of(source: object) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


@contextlib.contextmanager
def content_of(source: StrPath | object) -> Iterator[Content | None]:
    """None for a path."""
    if isinstance(source, getattr(sys.modules.get("torch.export"), "ExportedProgram", ())):
        source = _translated(source)
    if isinstance(source, TorchModel):
        from hone._torch_export import WEIGHTS_LOCATION, write_weights

        with tempfile.TemporaryFile() as file:
            write_weights(source.weights, file)
            yield source.graph, {WEIGHTS_LOCATION: file.fileno()}
    else:
        yield None if path_of(source) is not None else (_bytes_of(source), {})


def _translated(program: object) -> TorchModel:
    from hone._torch_export import Refusal, translate

    try:
        translation = translate(program)
    except Refusal as refusal:
        raise _native.Error(f"the exported program is refused: {refusal}") from None
    return TorchModel(translation.graph, translation.weights.values())


def _bytes_of(source: Any) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    # torch.onnx.export returns a program that holds a proto.
    proto = getattr(source, "model_proto", source)
    if not hasattr(proto, "opset_import"):
        raise TypeError(
            "expected a path, bytes, an ONNX ModelProto or a program from torch.export.export(), "
            f"not {type(source).__name__}"
        )
    try:
        return bytes(proto.SerializeToString())
    except Exception as error:
        raise _native.Error(
            f"the proto cannot be serialized ({error}); if it exceeds 2 GiB, save it with "
            "external data and give its path"
        ) from None
