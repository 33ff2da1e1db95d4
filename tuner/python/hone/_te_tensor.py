"""Tensors that are defined by formulas, and the IR text of a graph of them."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hone import _native
from hone._te_expr import Axis, Element, Expr, Operand, Reduction, as_expr, formula_of, pieces_of


@dataclass(frozen=True)
class Definition:
    """One operator of the graph."""

    operands: list[tuple[Tensor, tuple[int, ...]]]
    """Each with the shape that it is read in."""
    op: str
    attributes: str
    formula: str


class Tensor:
    """An input from `placeholder`, or a result of `compute`. Indexing it gives an element.

    Attributes:
        shape: Its extents.
        dtype: The type of its elements, as NumPy spells it.
        name: What a model calls it, if it is an input or an output.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: str, name: str, definition: Definition | None = None
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.name = name
        self._definition = definition

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, indices: Operand | Sequence[Operand]) -> Expr:
        given = indices if isinstance(indices, Sequence) else (indices,)
        if len(given) != self.ndim:
            raise IndexError(f"{self.name} has {self.ndim} axes, not {len(given)}")
        return Element(self, tuple(as_expr(index) for index in given))

    def __call__(self, *indices: Operand) -> Expr:
        return self[indices]

    # Or Python would iterate by indexing, for ever.
    __iter__ = None

    def __repr__(self) -> str:
        return f"<hone.te.Tensor {self.name!r}, {_type(self.dtype, self.shape)}>"


def _list(numbers: Iterable[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"


def _type(dtype: str, shape: Iterable[int]) -> str:
    return dtype + _list(shape)


def _quoted(name: str) -> str:
    return "'" + "".join(f"\\x{byte:02x}" for byte in name.encode()) + "'"


def _broadcast_shape(element: Element, axes: Sequence[Axis]) -> tuple[int, ...] | None:
    """The shape in which broadcasting reads this element, if its indices are axes in order."""
    shape = [1] * len(axes)
    positions = {axis: position for position, axis in enumerate(axes)}
    last = -1
    for index, extent in zip(element._parts, element.tensor.shape, strict=True):
        position = positions.get(index, -1) if isinstance(index, Axis) else -1
        if position <= last or axes[position].extent != extent:
            return None
        shape[position], last = extent, position
    return tuple(shape)


def _as_map(body: Expr, axes: Sequence[Axis]) -> Definition | None:
    """An elementwise operator fuses with what comes before it."""
    pieces = list(pieces_of(body))
    others = (piece for piece in pieces if not isinstance(piece, Element))
    if any(isinstance(part, Axis) for piece in others for part in piece._parts):
        return None
    shapes: dict[Tensor, tuple[int, ...]] = {}
    for element in (piece for piece in pieces if isinstance(piece, Element)):
        shape = _broadcast_shape(element, axes)
        if shape is None or shapes.setdefault(element.tensor, shape) != shape:
            return None
    if not shapes or [*map(max, zip(*shapes.values(), strict=True))] != [a.extent for a in axes]:
        return None
    spellings: dict[object, str] = {tensor: f"x{i}" for i, tensor in enumerate(shapes)}
    return Definition(list(shapes.items()), "map", "", formula_of(body, spellings, False))


def _as_compute(body: Expr, axes: Sequence[Axis], reduced: Sequence[Axis]) -> Definition:
    tensors = dict.fromkeys(piece.tensor for piece in pieces_of(body) if isinstance(piece, Element))
    spellings: dict[object, str] = {tensor: f"x{i}" for i, tensor in enumerate(tensors)}
    for number, axis in enumerate((*axes, *reduced)):
        spellings[axis] = f"(i{number} + {axis.start})" if axis.start else f"i{number}"
    for piece in pieces_of(body):
        if isinstance(piece, Axis) and piece not in spellings:
            raise _native.Error(
                f"the axis {piece.name} is neither one of the result nor reduced over; name it "
                "in the axis= of the reduction"
            )
    attributes = (
        f", reduction={_list(axis.extent for axis in reduced)}"
        f", shape={_list(axis.extent for axis in axes)}"
    )
    operands = [(tensor, tensor.shape) for tensor in tensors]
    return Definition(operands, "compute", attributes, formula_of(body, spellings))


def _without_inner_reductions(body: Expr, axes: Sequence[Axis], name: str) -> Expr:
    """Each reduction that is not the whole of `body` becomes a tensor of its own."""
    rebuilt: dict[Expr, Expr] = {}
    for piece in pieces_of(body):
        new = piece
        if any(rebuilt[part] is not part for part in piece._parts):
            new = copy.copy(piece)
            new._parts = tuple(rebuilt[part] for part in piece._parts)
        if isinstance(piece, Reduction) and piece is not body:
            used = set(pieces_of(new))
            own = [axis for axis in axes if axis in used]
            new = define(new, own, name)[own]
        rebuilt[piece] = new
    return rebuilt[body]


def define(body: Expr, axes: Sequence[Axis], name: str) -> Tensor:
    """The tensor of `body` over `axes`. Raises if hone would refuse it."""
    body = _without_inner_reductions(body, axes, name)
    reduced = body.axes if isinstance(body, Reduction) else ()
    definition = (None if reduced else _as_map(body, axes)) or _as_compute(body, axes, reduced)
    tensor = Tensor(tuple(axis.extent for axis in axes), body.dtype, name, definition)
    operands = [operand for operand, _ in definition.operands]
    try:
        _native.parse(graph_text(operands, [tensor]), name)
    except _native.Error as error:
        names = {f"x{number}": operand.name for number, operand in enumerate(operands)}
        for number, axis in enumerate((*axes, *reduced)):
            names[f"(i{number} + {axis.start})"] = names[f"i{number}"] = axis.name
        problem = re.sub(r"^line \d+: ", "", str(error))
        problem = re.sub(
            r"\(i\d+ \+ -?\d+\)|\b[xi]\d+\b",
            lambda found: names.get(found[0]) or re.sub(r"i\d+", lambda i: names[i[0]], found[0]),
            problem,
        )
        raise _native.Error(problem) from None
    return tensor


def graph_text(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> str:
    lines: list[str] = []
    nodes: dict[Tensor, str] = {}

    def add(dtype: str, shape: Iterable[int], definition: str) -> str:
        lines.append(f"%{len(lines)}: {_type(dtype, shape)} = {definition}")
        return f"%{len(lines) - 1}"

    def in_shape(tensor: Tensor, shape: tuple[int, ...]) -> str:
        if shape == tensor.shape:
            return nodes[tensor]
        return add(tensor.dtype, shape, f"reshape({nodes[tensor]}, shape={_list(shape)})")

    for tensor in inputs:
        nodes[tensor] = add(tensor.dtype, tensor.shape, f"input {_quoted(tensor.name)}")
    pending = list(reversed(outputs))
    while pending:
        tensor = pending.pop()
        if tensor in nodes:
            continue
        if (definition := tensor._definition) is None:
            raise _native.Error(f"{tensor.name} is read, but is no input; list it among those")
        if missing := [operand for operand, _ in definition.operands if operand not in nodes]:
            pending += [tensor, *reversed(missing)]
            continue
        operands = [in_shape(*operand) for operand in definition.operands]
        # Every operator has an operand, also one that only counts along its axes.
        listed = ", ".join(operands or [add("int32", (), "scalar 0")])
        call = f"{definition.op}({listed}{definition.attributes}) as {definition.formula}"
        nodes[tensor] = add(tensor.dtype, tensor.shape, call)
    lines += [f"output {_quoted(one.name)} {_list(one.shape)} = {nodes[one]}" for one in outputs]
    return "\n".join(["#[hone-ir 1]", "graph {", *lines, "}", ""])
