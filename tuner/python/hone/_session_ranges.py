"""The ranges that a session picks for the shapes that it has seen."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from hone import _native

Ranges = dict[str, tuple[int, int]]
Shapes = Mapping[str, tuple[int, ...]]

FIRST_LENGTH = 512
FIRST_BATCH = 16
TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a session, as ONNX Runtime describes it."""

    name: str
    type: str
    """Like `tensor(float)`."""
    shape: list[int | str | None]
    """An open axis has its name, or None."""


def node_arg(name: str, dtype: str, axes: Sequence[Sequence[int | str]] | None) -> NodeArg:
    shape = [extent if extent != -1 else symbol or None for extent, symbol in axes or ()]
    return NodeArg(name, f"tensor({TYPE_NAMES.get(dtype, dtype)})", shape)


@dataclass(frozen=True)
class OpenAxis:
    extent: int
    is_batch: bool
    is_of_image: bool


def open_axes(inputs: Sequence[NodeArg], shapes: Shapes) -> dict[str, OpenAxis] | None:
    """By their names for `dims`. None if ranges cannot describe these shapes."""
    axes: dict[str, OpenAxis] = {}
    is_regular = True
    for port in inputs:
        shape = shapes[port.name]
        if not port.shape and shape:
            is_regular = False  # The model does not declare its rank.
            continue
        if len(shape) != len(port.shape) or any(
            isinstance(wanted, int) and wanted != extent
            for wanted, extent in zip(port.shape, shape, strict=True)
        ):
            raise _native.Error(
                f"input {port.name!r} has the shape {shape}, but the model takes {port.shape}"
            )
        for position, (symbol, extent) in enumerate(zip(port.shape, shape, strict=True)):
            # One that is named by a formula follows from the others.
            if isinstance(symbol, int) or re.search(r" [-+*/] |[+*/]", symbol or ""):
                continue
            is_of_image = len(shape) >= 4 and sum(isinstance(one, int) for one in port.shape) < 2
            axis = OpenAxis(extent, position == 0 and len(shape) > 1, is_of_image)
            name = f"{port.name}[{position}]" if symbol is None or symbol == "?" else symbol
            known = axes.setdefault(name, axis)
            is_regular = is_regular and known.extent == extent
    return axes if is_regular else None


def covers(ranges: Ranges, axes: Mapping[str, OpenAxis]) -> bool:
    return all(
        name in ranges and ranges[name][0] <= axis.extent <= ranges[name][1]
        for name, axis in axes.items()
    )


class Room(Enum):
    """Where ranges reach beyond the shapes seen. More of it makes a further build less likely."""

    AROUND = auto()
    ABOVE = auto()
    """Many a model cannot take an extent of 1."""
    NONE = auto()


def widened(ranges: Ranges, axes: Mapping[str, OpenAxis], room: Room) -> Ranges:
    """Ranges that hold these extents too."""
    wider = dict(ranges)
    for name, axis in axes.items():
        least, most = ranges.get(name, (axis.extent, axis.extent))
        # A batch of one and the size of an image tend to stay, and fixed ones run faster.
        stays = (axis.is_batch and axis.extent == 1) or (axis.is_of_image and not axis.is_batch)
        if (name in ranges or stays) and least <= axis.extent <= most:
            wider[name] = (least, most)
            continue
        least, most = min(least, axis.extent), max(most, axis.extent)
        if room is Room.AROUND or (room is Room.ABOVE and axis.is_batch):
            least = min(least, 1)
        if room is not Room.NONE:
            first = FIRST_BATCH if axis.is_batch else 1 if axis.is_of_image else FIRST_LENGTH
            most = first if most <= first else 1 << (2 * most - 1).bit_length()
        wider[name] = (least, most)
    return wider
