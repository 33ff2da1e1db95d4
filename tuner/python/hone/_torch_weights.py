"""Notices that PyTorch's weights have changed, without reading all of them for each call."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from hone import _native
from hone._mapped_pages import MappedPages, Span

HEAD_BYTES = 1 << 8
OWN_USES = 2
"""Of a storage: by its tensor, and by its Python object."""

# Both leave a tensor copy-on-write, which data_ptr() would not.
_address_of = Tensor.const_data_ptr
_is_unwritten = torch._C._is_cow_tensor


def _span_of(tensor: Tensor) -> Span:
    if tensor.numel() == 0:
        return 0, 0
    last = sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return _address_of(tensor), (last + 1) * tensor.itemsize


def glance_at(tensors: Sequence[Tensor]) -> str:
    """Differs after a step of training, but may miss a small change."""
    spans = map(_span_of, tensors)
    return _native.hash_memory([(start, min(size, HEAD_BYTES)) for start, size in spans])


def _mark(tensor: Tensor) -> bool:
    """Makes PyTorch tell of any write, even one through `.data`, which has a version of its own.

    The tensor becomes copy-on-write with no one to share with, so a write copies nothing. That
    fails for memory that is not PyTorch's own.
    """
    with contextlib.suppress(RuntimeError):
        torch._lazy_clone(tensor.detach())
    return bool(_is_unwritten(tensor))


def _may_have_an_array(tensor: Tensor) -> bool:
    """numpy() fixes the size of a storage for good, and its array holds a tensor of its own."""
    storage = tensor.untyped_storage()
    return not storage.resizable() and torch._C._storage_Use_Count(storage._cdata) > OWN_USES


class WeightWatch:
    """Must be shown the same tensors each time, by one thread at a time.

    Each call reads the bytes that could change without PyTorch or the system telling of it.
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
        self._were_lent = [marked and not x.untyped_storage().resizable() for x, marked in pairs]
        self._signs = self._signs_of(tensors)
        exposed = [_span_of(x) for x, marked in pairs if not marked or _may_have_an_array(x)]
        self._pages = MappedPages(exposed)
        self._exposed_content = _native.hash_memory(self._pages.changeable())

    def _signs_of(self, tensors: Sequence[Tensor]) -> list[int]:
        """Each call pays for this, so only tensors that NumPy has seen take a Python call."""
        return [
            *map(_address_of, tensors),
            *map(_is_unwritten, itertools.compress(tensors, self._are_marked)),
            *map(_may_have_an_array, itertools.compress(tensors, self._were_lent)),
        ]

    def has_changed(self, tensors: Sequence[Tensor]) -> bool:
        # The signs come first, since they show that the spans are still the tensors' memory.
        if (
            self._signs_of(tensors) == self._signs
            and self._pages.are_files_unchanged()
            and _native.hash_memory(self._pages.changeable()) == self._exposed_content
        ):
            return False
        if self._content_of(tensors) != self._content:
            return True
        self._watch(tensors)
        return False
