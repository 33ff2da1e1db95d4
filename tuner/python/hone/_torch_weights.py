"""Notices that PyTorch's weights have changed, without reading all of them for each call."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from hone import _native

HEAD_BYTES = 1 << 8
ROUND_BYTES = 1 << 18

Span = tuple[int, int]

# Both leave a tensor copy-on-write, which data_ptr() would not.
_address_of = Tensor.const_data_ptr
_is_unwritten = torch._C._is_cow_tensor
_version_of = operator.attrgetter("_version")


def _span_of(tensor: Tensor) -> Span:
    if tensor.numel() == 0:
        return 0, 0
    last = sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return _address_of(tensor), (last + 1) * tensor.itemsize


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
    """Must be shown the same tensors each time, by one thread at a time.

    Of the tensors that cannot be marked, each call reads the first bytes, and one more stretch.
    """

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._content = self._content_of(tensors)
        self._watch(tensors)

    @staticmethod
    def _content_of(tensors: Sequence[Tensor]) -> tuple[str, list[tuple[int, ...]]]:
        spans = [_span_of(tensor) for tensor in tensors]
        return _native.hash_memory(spans), [tensor.stride() for tensor in tensors]

    def _watch(self, tensors: Sequence[Tensor]) -> None:
        self._are_marked = [_mark(tensor) for tensor in tensors]
        pairs = list(zip(tensors, self._are_marked, strict=True))
        self._need_versions = [not (is_marked or x.is_inference()) for x, is_marked in pairs]
        self._signs = self._signs_of(tensors)
        exposed = [_span_of(x) for x, is_marked in pairs if not is_marked]
        rounds = [(spans, _native.hash_memory(spans)) for spans in _rounds_over(exposed)]
        heads = _heads_of(exposed) if len(rounds) > 1 else []
        self._heads, self._rounds = (heads, _native.hash_memory(heads)), itertools.cycle(rounds)

    def _signs_of(self, tensors: Sequence[Tensor]) -> list[int]:
        """Each call pays for this, so none of its loops is in Python."""
        return [
            *map(_address_of, tensors),
            *map(_is_unwritten, itertools.compress(tensors, self._are_marked)),
            *map(_version_of, itertools.compress(tensors, self._need_versions)),
        ]

    def has_changed(self, tensors: Sequence[Tensor]) -> bool:
        # The signs come first, since they show that the spans are still the tensors' memory.
        if self._signs_of(tensors) == self._signs:
            hashed = self._heads, next(self._rounds)
            return any(_native.hash_memory(spans) != before for spans, before in hashed)
        if self._content_of(tensors) != self._content:
            return True
        self._watch(tensors)
        return False
