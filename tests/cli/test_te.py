"""Operators that are written in hone.te, against NumPy."""

import math

import hone
import numpy as np
import pytest
from conftest import HONE, assert_close, floats, hone_json, run_package
from conftest import hone as command
from hone import te
from text_models import model_of

X, Y = floats(13, 37), floats(37, 19)
WHOLE = np.random.default_rng(0).integers(-50, 50, (13, 37), np.int32)


def build(define, *arrays):
    inputs = [te.placeholder(x.shape, x.dtype, f"x{i}") for i, x in enumerate(arrays)]
    outputs = define(*inputs)
    model = te.create_model(inputs, outputs if isinstance(outputs, list) else [outputs])
    return model, {tensor.name: x for tensor, x in zip(inputs, arrays, strict=True)}


def run(define, *arrays, target="llvm"):
    model, feed = build(define, *arrays)
    return hone.compile(model, target).run(feed)


def each(formula):
    return lambda a: te.compute(a.shape, lambda i, j: formula(a, i, j))


def min_plus(a, b):
    k = te.reduce_axis((0, a.shape[1]))
    return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.min(a[i, k] + b[k, j], axis=k))


MIN_PLUS = (X[:, :, None] + Y).min(axis=1)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_reductions_of_several_stages_and_outputs(target):
    def define(a, b):
        k, inner = te.reduce_axis((0, 37)), te.reduce_axis((3, 10))
        row = te.reduce_axis((0, 13))
        squares = te.compute((13, 19), lambda i, j: te.sum((a[i, k] - b[k, j]) ** 2, axis=k))
        return [
            min_plus(a, b),
            te.compute((13, 19), lambda i, j: te.sqrt(squares[i, j])),
            te.compute((13,), lambda i: te.max(a[i, inner], axis=inner)),
            te.compute((), lambda: te.sum(a[row, k], axis=[row, k], where=k <= row)),
            te.compute(a.shape, lambda i, j: a[i, j] - te.max(a[i, k], axis=k)),
        ]

    wanted = [
        MIN_PLUS,
        np.linalg.norm(X[:, :, None] - Y, axis=1),
        X[:, 3:10].max(axis=1),
        np.tril(X).sum(),
        X - X.max(axis=1, keepdims=True),
    ]
    assert_close(run(define, X, Y, target=target), wanted)


PADDED = np.pad(X, 1)
ROWS, COLUMNS = np.indices(X.shape, np.int32)
MOVES = {
    "all": (
        lambda a, i, j: te.if_then_else(te.all(i >= 1, j < 36), a[i - 1, j + 1], 0),
        PADDED[:-2, 2:],
    ),
    "any": (
        lambda a, i, j: te.if_then_else(te.any(i == 99, i > 11, j < 1), 0, a[i + 1, j - 1]),
        PADDED[2:, :-2],
    ),
    "else": (
        lambda a, i, j: te.if_then_else(j < 7, a[i, j + 30], a[i, j - 7]),
        np.roll(X, 7, axis=1),
    ),
    "equal": (lambda a, i, j: te.if_then_else(i == j, a[j, i], 0), X * (ROWS == COLUMNS)),
    "sum of axes": (
        lambda a, i, j: te.if_then_else(~(i + j >= 37), a[0, (i + j) // 2 + 18], -1),
        np.where(ROWS + COLUMNS < 37, X[0, np.minimum((ROWS + COLUMNS) // 2 + 18, 36)], -1),
    ),
    "remainder": (lambda a, i, j: a[(i - 3) % 13, 36 - j], np.roll(X, 3, axis=0)[:, ::-1]),
    "clamped": (
        lambda a, i, j: a[te.max(i - 1, 0), te.min(i * j, 36)],
        X[np.maximum(ROWS - 1, 0), np.minimum(ROWS * COLUMNS, 36)],
    ),
    "by data": (
        lambda a, i, j: a[i, te.min(te.max((a[i, j] * 20).astype("int32"), 0), 36)],
        np.take_along_axis(X, (X * 20).astype(int).clip(0, 36), 1),
    ),
    "axes as values": (lambda a, i, j: a[i, j] * i + j, (X * ROWS + COLUMNS).astype("f")),
    "no operand": (lambda a, i, j: (i - j) // 3, (ROWS - COLUMNS) // 3),
    "a row": (lambda a, i, j: a[i, j] + a[2, j], X + X[2]),
}


def test_indices_and_conditions():
    got = run(lambda a: [each(formula)(a) for formula, _ in MOVES.values()], X)
    for name, result in zip(MOVES, got, strict=True):
        assert result.dtype == MOVES[name][1].dtype, name
        np.testing.assert_allclose(result, MOVES[name][1], 1e-6, 1e-6, err_msg=name)


def test_functions_of_floats():
    x = np.abs(X) % 0.9 + 0.05
    plain = ("exp", "log", "log2", "log10", "sqrt", "floor", "ceil", "round", "cosh")
    inverted = ("sin", "cos", "tan", "sinh", "tanh")
    functions = {name: getattr(np, name) for name in plain + inverted}
    functions |= {f"a{name}": getattr(np, f"arc{name}") for name in inverted}
    functions |= {
        "erf": np.vectorize(math.erf, "f"),
        "rsqrt": lambda x: x**-0.5,
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    }
    got = run(
        lambda a: [each(lambda a, i, j, n=n: getattr(te, n)(a[i, j]))(a) for n in functions], x
    )
    assert_close(got, [function(x) for function in functions.values()], 1e-5)


ARITHMETIC = [
    lambda x: (x + 3) * 2 - (5 - x),
    lambda x: x // 7 + x % 7,
    lambda x: x // -3 + x % -3,
    lambda x: abs(x) - -x,
    lambda x: x**3,
    lambda x: (x > 0) & (x != 4) | (x <= -2),
    lambda x: x.astype("float64") / 4,
    lambda x: (x * 2).astype("int8"),
]


@pytest.mark.parametrize("x", [X * 9, WHOLE, WHOLE.astype(np.int64)], ids=lambda x: x.dtype.name)
def test_arithmetic_is_numpys(x):
    formulas = ARITHMETIC
    if x.dtype.kind == "i":
        formulas = [*formulas, lambda x: (x << 2 | 1) ^ (~x >> 1 & 12)]
    got = run(lambda a: [each(lambda a, i, j, f=f: f(a[i, j]))(a) for f in formulas], x)
    assert_close(got, [formula(x) for formula in formulas], 1e-5)


def test_an_elementwise_stage_fuses_with_its_producer():
    def define(a, b, bias):
        c = min_plus(a, b)
        return te.compute(c.shape, lambda i, j: te.max(c[i, j] + bias[i], 0))

    model, feed = build(define, X, Y, floats(13))
    assert len(hone.extract_tasks(model)) == 1
    assert_close(hone.compile(model).run(feed), [np.maximum(MIN_PLUS + floats(13)[:, None], 0)])


def test_long_and_shared_formulas_stay_small():
    def define(a):
        def doubled(i):
            x = a[i, 0]
            for _ in range(60):
                x = x * 0.5 + x * 0.5
            return x + sum(a[i, j % 37] for j in range(900))

        return te.compute((13,), doubled)

    assert_close(run(define, X), [X[:, 0] + X[:, np.arange(900) % 37].sum(axis=1)])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda a, i, j: a[i + 1, j], r"x0\[i \+ 1, j\] can leave .* i \+ 1 runs from 1 to 13"),
        (lambda a, i, j: a[i, -1], "-1 runs from -1 to -1"),
        (lambda a, i, j: a[j, i], "axis 0 has 13 elements"),
        (lambda a, i, j: a[i, i * j], r"i \* j runs from 0 to 432"),
        (lambda a, i, j: te.if_then_else(i > 0, 0, a[i - 1, j]), "from -1 to -1"),
        (lambda a, i, j: te.if_then_else(i > 0, a[i - 2, j], 0), "from -1 to 10"),
        (lambda a, i, j: te.if_then_else(te.any(i > 0, j > 0), a[i - 1, j], 0), "can leave"),
        (lambda a, i, j: te.if_then_else(a[i, j] > 0, a[i - 1, j], 0), "can leave"),
        (lambda a, i, j: a[i, a[i, j].astype("int32")], "limit the index with min and max"),
        (lambda a, i, j: a[i, (j + (2**31 - 5)) // 2**30], "can leave"),
        (lambda a, i, j: a[i, j * 0.5], "cast it to an integer"),
        (lambda a, i, j: a[i, te.reduce_axis((0, 2), "r")], "the axis r is neither"),
        (lambda a, i, j: a[i, j] << 1, "shift_left takes integers"),
        (lambda a, i, j: sum(a[i, j] for _ in range(2000)), "deeper than the limit of 1024"),
    ],
)
def test_a_faulty_formula_is_shown(formula, message):
    with pytest.raises(hone.Error, match=message):
        build(each(formula), X)


def test_misuse_is_explained():
    a = te.placeholder((4,), name="a")
    for kind, message, call in [
        (TypeError, "te.if_then_else", lambda: te.compute(4, lambda i: max(a[i], 0))),
        (TypeError, "use //", lambda: te.compute(4, lambda i: a[i / 2])),
        (IndexError, "1 axes, not 2", lambda: a[0, 0]),
        (ValueError, "at least 1", lambda: te.placeholder((0,))),
        (hone.Error, "is no input", lambda: te.create_model([], [te.compute(4, lambda i: a[i])])),
        (hone.Error, "own name", lambda: te.create_model([a, te.placeholder(1, name="a")], [a])),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_a_model_is_tuned_remotely_saved_parsed_and_shared():
    model, feed = build(min_plus, X, Y)
    tasks = hone.extract_tasks(model)
    hone.tune_tasks(tasks, "t.db", trials=24, runner=f"{HONE}-worker")
    assert hone_json("db", "stats", "t.db")["outcomes"] == {"timed": 24}
    model.save("m.ir")
    assert hone.load("m.ir").text() == model.text()
    command("db", "export", "t.db", "-o", "all.jsonl")
    command("db", "import", "all.jsonl", "-o", "other.db")
    command("db", "check", "other.db")
    command("compile", "m.ir", "--tuning-records", "other.db", "--require-tuned", "-o", "m.tar")
    assert_close(run_package("m.tar", feed), [MIN_PLUS])


def test_names_stay_text_and_are_no_part_of_a_key():
    name = "it's ) as \\x41 é\n"
    a, b = te.placeholder(X.shape, name=name), te.placeholder(Y.shape, name="x0")
    model = te.create_model([a, b], [min_plus(a, b)])
    assert_close(hone.compile(model).run({name: X, "x0": Y}), [MIN_PLUS])
    (task,), (plain,) = (hone.extract_tasks(one) for one in (model, build(min_plus, X, Y)[0]))
    assert task.workload_key == plain.workload_key


def test_a_custom_onnx_operator_is_converted_by_its_function():
    @te.register_onnx("com.microsoft", "TestMinPlus")
    def convert(a, absent, b, scale=1.0, margins=(0, 0)):
        assert absent is None
        c = min_plus(a, b)
        return c, te.compute((13,), lambda i: c[i, margins[1]] * scale)

    text = """g (float[13, 37] x) => (z, column) {
      y, column = com.microsoft.TestMinPlus<scale = 2.0, margins = [0, %d]>(x, "", w)
      z = Relu(y)
    }"""
    got = hone.compile(hone.load(model_of(text % 3, w=Y))).run({"x": X})
    assert_close(got, [np.maximum(MIN_PLUS, 0), 2 * MIN_PLUS[:, 3]])
    with pytest.raises(hone.Error, match=r"m.onnx: node 'y' \(TestMinPlus\): .*can leave"):
        hone.load(model_of(text % 19, w=Y))


def random_formula(draw):
    """A function of `ops`, a reader and three axes, which NumPy can evaluate too."""

    def index():
        scales, shift, kind = (
            draw.integers(-1, 3, 3).tolist(),
            int(draw.integers(-3, 9)),
            draw.random(),
        )

        def of(*axes):
            plain = sum(axis * scale for axis, scale in zip(axes, scales, strict=True)) + shift
            return plain // 2 if kind < 0.2 else plain % 11 if kind < 0.4 else plain

        return of

    def term():
        row, column, other = index(), index(), index()
        slack = int(draw.random() < 0.1)  # Such a guard may be too weak, and must then be refused.

        def of(choose, read, *axes):
            r, c = row(*axes), column(*axes)
            is_inside = (r >= -slack) & (r < 13) & ~((c < 0) | (c > 36 + slack))
            return choose(is_inside, read(r, c), choose(other(*axes) <= 4, 0.5, read(axes[0], 3)))

        return of

    terms = [term(), term()]
    return lambda *arguments: terms[0](*arguments) * terms[1](*arguments)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_formula_is_refused_or_right(seed):
    formula = random_formula(np.random.default_rng(seed))
    reduces, k = seed % 2, te.reduce_axis((0, 3))

    def define(a):
        def element(i, j):
            value = formula(te.if_then_else, a, i, j, k if reduces else 0)
            return te.sum(value, axis=k) if reduces else value

        return te.compute((9, 21), element)

    def read(row, column):
        return np.pad(X, 99, constant_values=np.nan)[row + 99, column + 99]

    wanted = formula(np.where, read, *np.indices((9, 21, 3 if reduces else 1))).sum(axis=2)
    if np.isnan(wanted).any():
        with pytest.raises(hone.Error, match="can leave"):
            build(define, X)
    else:
        assert_close(run(define, X), [wanted.astype("f")])
