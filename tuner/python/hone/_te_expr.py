"""Scalar expressions, and their text as a formula."""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

if TYPE_CHECKING:
    from hone._te_tensor import Tensor

DTYPES = (
    "bool",
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")),
    *(f"float{bits}" for bits in (16, 32, 64)),
)
LEVELS = {"<": 0, "<=": 0, "==": 0, "+": 1, "-": 1, "*": 2, "/": 2, "//": 2, "%": 2}
TIGHTEST = 3
LONGEST_REPEAT = 40
"""A shared piece with a longer text gets a name."""

Operand: TypeAlias = "Expr | float"


def dtype_named(dtype: Any) -> str:
    import numpy as np

    name: str = np.dtype(dtype).name
    if name not in DTYPES:
        raise TypeError(f"hone has no {name}; use one of {', '.join(DTYPES)}")
    return name


def is_float(dtype: str) -> bool:
    return dtype.startswith("float")


class Expr:
    """One number of a formula. It has Python's arithmetic, comparisons and bitwise operators.

    Attributes:
        dtype: Its type, as NumPy spells it.
    """

    __array_ufunc__ = None  # So NumPy's scalars leave the operation to this class.

    def __init__(self, head: str, parts: tuple[Expr, ...], dtype: str) -> None:
        self._head = head
        self._parts = parts
        self.dtype = dtype

    def astype(self, dtype: Any) -> Expr:
        """The value in another type. A float that becomes an integer saturates."""
        name = dtype_named(dtype)
        return self if name == self.dtype else Expr(name, (self,), name)

    def __add__(self, other: Operand) -> Expr:
        return combine("+", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return combine("+", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return combine("-", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return combine("-", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return combine("*", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return combine("*", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return combine("/", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return combine("/", other, self)

    def __floordiv__(self, other: Operand) -> Expr:
        return combine("//", self, other)

    def __rfloordiv__(self, other: Operand) -> Expr:
        return combine("//", other, self)

    def __mod__(self, other: Operand) -> Expr:
        return combine("%", self, other)

    def __rmod__(self, other: Operand) -> Expr:
        return combine("%", other, self)

    def __pow__(self, other: Operand) -> Expr:
        # A general power calls the C library for each element.
        if not isinstance(other, Expr) and other in (2, 3, 4) and isinstance(other, int):
            square = self * self
            return square if other == 2 else square * (self if other == 3 else square)
        return combine("pow", self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return combine("pow", other, self)

    def __neg__(self) -> Expr:
        return self * -1 if is_float(self.dtype) else 0 - self

    def __abs__(self) -> Expr:
        return Expr("abs", (self,), self.dtype)

    def __and__(self, other: Operand) -> Expr:
        return combine("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return combine("or", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return self != other if self.dtype == "bool" else combine("xor", self, other)

    def __lshift__(self, other: Operand) -> Expr:
        return combine("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Expr:
        return combine("shift_right", self, other)

    def __invert__(self) -> Expr:
        if self.dtype == "bool":
            return Expr("not", (self,), "bool")
        return self ^ constant(-1, "int32").astype(self.dtype)

    def __lt__(self, other: Operand) -> Expr:
        return combine("<", self, other)

    def __le__(self, other: Operand) -> Expr:
        return combine("<=", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return combine("<", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return combine("<=", other, self)

    def __eq__(self, other: Operand) -> Expr:  # type: ignore[override]
        return combine("==", self, other)

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return ~(self == other)

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value while it is being defined; use te.if_then_else, te.all, "
            "te.any, te.min or te.max in place of Python's own"
        )

    def __repr__(self) -> str:
        return formula_of(self, {})


class Axis(Expr):
    """An axis of a result, or one from `reduce_axis`."""

    def __init__(self, name: str, start: int, extent: int) -> None:
        super().__init__(name, (), "int32")
        self.name = name
        self.start = start
        self.extent = extent


class Element(Expr):
    def __init__(self, tensor: Tensor, indices: tuple[Expr, ...]) -> None:
        super().__init__(tensor.name, indices, tensor.dtype)
        self.tensor = tensor


class Reduction(Expr):
    def __init__(self, name: str, term: Expr, axes: tuple[Axis, ...]) -> None:
        super().__init__(f"reduce_{name}", (term,), term.dtype)
        self.axes = axes


def constant(value: float, dtype: str) -> Expr:
    import numpy as np

    if is_float(dtype):
        return Expr(repr(float(value)), (), "float64").astype(dtype)
    if dtype == "bool":
        return constant(int(bool(value)), "int32").astype(dtype)
    if value != int(value) or not np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max:
        raise ValueError(f"{value} is no {dtype}; cast the other operand to a type that holds it")
    bits = (int(value) + 2**63) % 2**64 - 2**63
    return Expr(str(bits), (), "int32" if -(2**31) <= bits < 2**31 else "int64").astype(dtype)


def as_expr(value: Operand, beside: str = "") -> Expr:
    """A number takes the type `beside` it, if that is of its kind or a float."""
    import numpy as np

    if isinstance(value, Expr):
        return value
    if isinstance(value, bool | np.bool_):
        return constant(value, beside or "bool")
    if not isinstance(value, numbers.Real):
        raise TypeError(f"expected a number or an element of a tensor, not {value!r}")
    if isinstance(value, numbers.Integral) and not is_float(beside):
        return constant(value, "int32" if beside in ("", "bool") else beside)
    return constant(value, beside if is_float(beside) else "float32")


def alike(a: Operand, b: Operand) -> tuple[Expr, Expr]:
    """Both in one type: the float of the two, or else the one that NumPy would choose."""
    import numpy as np

    if not isinstance(a, Expr) and isinstance(b, Expr):
        a = as_expr(a, b.dtype)
    first = as_expr(a)
    second = as_expr(b, first.dtype)
    floats = [dtype for dtype in (first.dtype, second.dtype) if is_float(dtype)]
    dtype = np.result_type(*(floats or (first.dtype, second.dtype)))
    return first.astype(dtype), second.astype(dtype)


def combine(head: str, a: Operand, b: Operand) -> Expr:
    first, second = alike(a, b)
    if head == "/" and not is_float(first.dtype):
        raise TypeError(f"{first!r} / {second!r} divides integers; use //, or cast one to a float")
    return Expr(head, (first, second), "bool" if LEVELS.get(head) == 0 else first.dtype)


def pieces_of(root: Expr) -> Iterator[Expr]:
    """Each once, after its parts. A long sum is too deep for recursion."""
    seen: set[Expr] = set()
    pending = [(root, False)]
    while pending:
        piece, is_ready = pending.pop()
        if is_ready:
            yield piece
        elif piece not in seen:
            seen.add(piece)
            pending += [(piece, True), *((part, False) for part in reversed(piece._parts))]


def formula_of(root: Expr, spellings: Mapping[object, str], has_indices: bool = True) -> str:
    """`spellings` replaces the names of axes and tensors, or whole pieces."""
    pieces = list(pieces_of(root))
    uses = Counter(part for piece in pieces for part in piece._parts)
    spelled: dict[Expr, tuple[str, int]] = {}
    named: list[str] = []

    def within(part: Expr, level: int) -> str:
        text, own = spelled[part]
        return text if own >= level else f"({text})"

    for piece in pieces:
        head, parts, level = piece._head, piece._parts, TIGHTEST
        if isinstance(piece, Element):
            text = spellings.get(piece.tensor, head)
            if has_indices:
                text += f"[{', '.join(within(part, 0) for part in parts)}]"
        elif not parts:
            text = spellings.get(piece, head)
        elif head in LEVELS:
            level = LEVELS[head]
            text = f"{within(parts[0], max(level, 1))} {head} {within(parts[1], level + 1)}"
        else:
            text = f"{head}({', '.join(within(part, 0) for part in parts)})"
        if uses[piece] > 1 and parts and (len(text) > LONGEST_REPEAT or is_float(piece.dtype)):
            named.append(f"t{len(named)} = {text}; ")
            text, level = f"t{len(named) - 1}", TIGHTEST
        spelled[piece] = (text, level)
    return "".join(named) + spelled[root][0]
