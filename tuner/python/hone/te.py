"""Tensor expressions, spelled as TVM's `te`, for operators of one's own.

```python
a = te.placeholder((512, 256), name="a")
b = te.placeholder((256, 384), name="b")
k = te.reduce_axis((0, 256))
c = te.compute((512, 384), lambda i, j: te.min(a[i, k] + b[k, j], axis=k), name="c")
model = te.create_model([a, b], [c])
```

These functions of one float work as NumPy's do: `exp`, `log`, `log2`, `log10`, `sqrt`, `rsqrt`,
`erf`, `tanh`, `sigmoid`, `floor`, `ceil`, `round`, `trunc`, `isnan`, `sin`, `cos`, `tan`, `asin`,
`acos`, `atan`, `sinh`, `cosh`, `asinh`, `acosh` and `atanh`. `abs` takes integers too.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeVar

from hone import _custom, _native
from hone._model import Model
from hone._te_expr import Axis as Axis
from hone._te_expr import Expr as Expr
from hone._te_expr import (
    Operand,
    Reduction,
    alike,
    as_expr,
    combine,
    constant,
    dtype_named,
    is_float,
)
from hone._te_tensor import Tensor as Tensor
from hone._te_tensor import define, graph_text

_Definition = TypeVar("_Definition", bound=Callable[..., Tensor | Sequence[Tensor]])


def _extents(shape: SupportsIndex | Iterable[SupportsIndex]) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if builtins.any(extent < 1 for extent in extents):
        raise ValueError(f"each extent must be at least 1, but the shape is {extents}")
    return extents


def placeholder(
    shape: int | Sequence[int], dtype: Any = "float32", name: str = "placeholder"
) -> Tensor:
    """An input. A run gives it by its name."""
    return Tensor(_extents(shape), dtype_named(dtype or "float32"), name)


def reduce_axis(dom: tuple[int, int], name: str = "k") -> Axis:
    """An axis to reduce over, from `dom[0]` to before `dom[1]`."""
    start, end = map(operator.index, dom)
    if end <= start:
        raise ValueError(f"the axis {name} from {start} to {end} is empty")
    return Axis(name, start, end - start)


def compute(
    shape: int | Sequence[int], fcompute: Callable[..., Operand], name: str = "compute"
) -> Tensor:
    """A tensor whose element at some indices is `fcompute` of them.

    Raises:
        hone.Error: If an index can leave its tensor, or an operand has the wrong type.
    """
    extents = _extents(shape)
    parameters = inspect.signature(fcompute).parameters.values()
    names = [one.name for one in parameters if one.kind is not one.VAR_POSITIONAL]
    names += [f"i{number}" for number in range(len(names), len(extents))]
    axes = [Axis(axis, 0, extent) for axis, extent in zip(names, extents, strict=False)]
    body = as_expr(fcompute(*axes))
    try:
        return define(body, axes, name)
    except _native.Error as error:
        raise _native.Error(f"{name}: {error}") from None


def _tensors(given: Tensor | Iterable[Tensor]) -> list[Tensor]:
    tensors = [given] if isinstance(given, Tensor) else list(given)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a tensor of hone.te, not {type(tensor).__name__}")
    return tensors


def create_model(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Model:
    """A model to tune, compile and save like any other. A run gives the outputs in this order."""
    inputs, outputs = _tensors(inputs), _tensors(outputs)
    names = [tensor.name for tensor in inputs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise _native.Error(f"two inputs are called {repeated[0]!r}; give each its own name=")
    if not outputs:
        raise _native.Error("the model has no outputs; list at least one tensor")
    name = "te:" + "+".join(tensor.name for tensor in outputs)
    return Model(_native.parse(graph_text(inputs, outputs), name), name)


def register_onnx(domain: str, op_type: str) -> Callable[[_Definition], _Definition]:
    """A decorator that has `hone.load` convert an ONNX operator by a function.

    The function gets a tensor for each input of a node, or None for an absent one, and the node's
    attributes as keywords. It returns a tensor for each output. It comes before hone's own
    conversion, and replaces an earlier function for the same operator.
    """

    def register(function: _Definition) -> _Definition:
        def convert(types: _custom.Types, attributes: Mapping[str, Any]) -> str:
            inputs = [
                placeholder(known[1], known[0], f"input{number}") if known else None
                for number, known in enumerate(types)
            ]
            outputs = _tensors(function(*inputs, **attributes))
            return graph_text([tensor for tensor in inputs if tensor], outputs)

        _custom.register(op_type if domain in ("", "ai.onnx") else f"{domain}.{op_type}", convert)
        return function

    return register


def const(value: float, dtype: Any = None) -> Expr:
    """A number of one type. A plain number takes the type of what it is combined with."""
    return as_expr(value) if dtype is None else constant(value, dtype_named(dtype))


def _limit(dtype: Any, end: str) -> Expr:
    import numpy as np

    name = dtype_named(dtype)
    return constant(getattr(np.finfo(name) if is_float(name) else np.iinfo(name), end), name)


def min_value(dtype: Any) -> Expr:
    """The least finite number of a type."""
    return _limit(dtype, "min")


def max_value(dtype: Any) -> Expr:
    """The greatest finite number of a type."""
    return _limit(dtype, "max")


def _truth(condition: Operand) -> Expr:
    given = as_expr(condition)
    return given if given.dtype == "bool" else given != 0


def if_then_else(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    """One of two values.

    Where the condition compares axes, a branch is computed only where it is taken, so its indices
    need to be in range only there. Under a condition on data, both are computed.
    """
    a, b = alike(then, otherwise)
    return Expr("if", (_truth(condition), a, b), a.dtype)


def all(*conditions: Operand) -> Expr:
    """Whether every condition holds."""
    return functools.reduce(operator.and_, map(_truth, conditions))


def any(*conditions: Operand) -> Expr:
    """Whether some condition holds."""
    return functools.reduce(operator.or_, map(_truth, conditions))


def _reduce(
    name: str, terms: Sequence[Operand], axis: Axis | Sequence[Axis] | None, where: Operand | None
) -> Expr:
    if axis is None:
        if len(terms) < 2 or where is not None:
            raise TypeError(f"te.{name} takes one term and an axis=, or several values")
        return as_expr(functools.reduce(functools.partial(combine, name), terms))
    axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    is_valid = builtins.all(isinstance(one, Axis) for one in axes) and len(set(axes)) == len(axes)
    if len(terms) != 1 or not axes or not is_valid:
        raise TypeError(f"te.{name} takes one term, and as axis= distinct ones from te.reduce_axis")
    term = as_expr(terms[0])
    if where is not None:
        if is_float(term.dtype):
            neutral = const({"sum": 0, "min": math.inf, "max": -math.inf}[name], term.dtype)
        else:
            limits = {"min": max_value, "max": min_value}
            neutral = limits[name](term.dtype) if name in limits else const(0, term.dtype)
        term = if_then_else(where, term, neutral)
    return Reduction(name, term, axes)


def sum(term: Operand, axis: Axis | Sequence[Axis], where: Operand | None = None) -> Expr:
    """The sum of a term over some axes, in any order, of the points `where` a condition holds."""
    return _reduce("sum", [term], axis, where)


def min(
    *terms: Operand, axis: Axis | Sequence[Axis] | None = None, where: Operand | None = None
) -> Expr:
    """The least of a term over some axes, which skips NaNs, or the least of several values."""
    return _reduce("min", terms, axis, where)


def max(
    *terms: Operand, axis: Axis | Sequence[Axis] | None = None, where: Operand | None = None
) -> Expr:
    """The greatest of a term over some axes, or of several values."""
    return _reduce("max", terms, axis, where)


def _of_float(name: str) -> Callable[[Operand], Expr]:
    def apply(x: Operand) -> Expr:
        given = as_expr(x)
        given = given if is_float(given.dtype) else given.astype("float32")
        return Expr(name, (given,), given.dtype)

    return apply


exp, log, sqrt, erf, tanh = map(_of_float, ("exp", "log", "sqrt", "erf", "tanh"))
floor, round = map(_of_float, ("floor", "round"))
sin, cos, tan, asin, acos, atan = map(_of_float, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, asinh, acosh, atanh = map(_of_float, ("sinh", "cosh", "asinh", "acosh", "atanh"))


def abs(x: Operand) -> Expr:
    return builtins.abs(as_expr(x))


def ceil(x: Operand) -> Expr:
    return -floor(-as_expr(x))


def trunc(x: Operand) -> Expr:
    return if_then_else(x < 0, ceil(x), floor(x))


def rsqrt(x: Operand) -> Expr:
    return 1 / sqrt(x)


def sigmoid(x: Operand) -> Expr:
    return 1 / (1 + exp(-as_expr(x)))


def log2(x: Operand) -> Expr:
    return log(x) * (1 / math.log(2))


def log10(x: Operand) -> Expr:
    return log(x) * (1 / math.log(10))


def isnan(x: Operand) -> Expr:
    return as_expr(x) != x


def power(x: Operand, y: Operand) -> Expr:
    """The same as `x ** y`."""
    return as_expr(x**y)


def fmod(x: Operand, y: Operand) -> Expr:
    """The remainder with the sign of `x`. That of `x % y` has the sign of `y`."""
    return combine("fmod", x, y)


def floordiv(x: Operand, y: Operand) -> Expr:
    """The same as `x // y`."""
    return combine("//", x, y)


def floormod(x: Operand, y: Operand) -> Expr:
    """The same as `x % y`."""
    return combine("%", x, y)


indexdiv, indexmod = floordiv, floormod
