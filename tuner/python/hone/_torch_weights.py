"""Notices that PyTorch's weights have changed, without reading all of them for each call."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from hone import _native

HEAD_BYTES = 1 << 10
ROUND_BYTES = 1 << 20

Span = tuple[int, int]

# Both leave a tensor copy-on-write, which data_ptr() would not.
_address_of = torch._C._data_address
_is_unwritten = torch._C._is_cow_tensor


def _span_of(tensor: Tensor) -> Span:
    if tensor.numel() == 0:
        return 0, 0
    last = sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    start = _address_of(tensor) + int(tensor.storage_offset()) * tensor.itemsize
    return start, (last + 1) * tensor.itemsize


def _heads_of(spans: Sequence[Span]) -> list[Span]:
    return [(start, min(size, HEAD_BYTES)) for start, size in spans]


def glance_at(tensors: Sequence[Tensor]) -> str:
    """Differs after a step of training, but may miss a small change."""
    return _native.hash_memory(_heads_of([_span_of(tensor) for tensor in tensors]))


def _rounds_over(spans: Sequence[Span]) -> list[list[Span]]:
    rounds: list[list[Span]] = [[]]
    room = ROUND_BYTES
    for start, size in spans:
        while size > room:
            rounds[-1].append((start, room))
            rounds.append([])
            start, size, room = start + room, size - room, ROUND_BYTES
        rounds[-1].append((start, size))
        room -= size
    return rounds


def _mark(tensor: Tensor) -> bool:
    """Makes PyTorch tell of any write, even one through `.data`, which has a version of its own.

    The tensor becomes copy-on-write with no one to share with, so a write copies nothing. That
    fails for memory that a file, NumPy or another process can reach.
    """
    with contextlib.suppress(RuntimeError):
        if tensor.untyped_storage().resizable():
            torch._lazy_clone(tensor.detach())
    return bool(_is_unwritten(tensor))


class WeightWatch:
    """Must be shown the same tensors each time."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._content = self._content_of(tensors)
        self._watch(tensors)

    @staticmethod
    def _content_of(tensors: Sequence[Tensor]) -> tuple[str, list[tuple[int, ...]]]:
        spans = [_span_of(tensor) for tensor in tensors]
        return _native.hash_memory(spans), [tensor.stride() for tensor in tensors]

    def _watch(self, tensors: Sequence[Tensor]) -> None:
        exposed = [_span_of(tensor) for tensor in tensors if not _mark(tensor)]
        rounds = [(spans, _native.hash_memory(spans)) for spans in _rounds_over(exposed)]
        heads = _heads_of(exposed) if len(rounds) > 1 else []
        self._state = (
            self._marks_of(tensors),
            (heads, _native.hash_memory(heads)),
            itertools.cycle(rounds),
        )

    @staticmethod
    def _marks_of(tensors: Sequence[Tensor]) -> list[tuple[int, int, bool, int]]:
        return [
            (_address_of(x), x.storage_offset(), _is_unwritten(x), x.is_inference() or x._version)
            for x in tensors
        ]

    def has_changed(self, tensors: Sequence[Tensor]) -> bool:
        marks, heads, rounds = self._state
        # The marks come first, since they show that the spans are still the tensors' memory.
        if self._marks_of(tensors) == marks:
            return any(_native.hash_memory(spans) != was for spans, was in (heads, next(rounds)))
        if self._content_of(tensors) != self._content:
            return True
        self._watch(tensors)
        return False
