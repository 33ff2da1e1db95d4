"""Seeded ONNX graphs whose extents vary, and which may keep a cache and a running state.

Every tensor of the main line is `[rows, columns]`. The generator knows whether the columns are
fixed and how few rows there can be, so each step picks only what is valid for all extents.
"""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from conftest import save_model
from onnx.helper import make_empty_tensor_value_info, make_graph, make_node

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
MOST_ROWS, MOST_PAST = 37, 60


@dataclass(frozen=True)
class Matrix:
    name: str
    columns: int


class RandomGraph:
    """`states` maps outputs to the inputs of the next run."""

    def __init__(self, seed, steps, kinds_of_state=()):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.states = [], {}, {}
        self.made = 0
        x = Matrix("x", self.pick(1, 3, 8, 19))
        self.inputs = {"x": ["n", x.columns]}
        self.dims = {"n": (1, MOST_ROWS)}
        order = [self.pick(*STEPS) for _ in range(steps)]
        for kind in kinds_of_state:
            order.insert(self.random.integers(len(order) + 1), kind)
        for step in order:
            x = step(self, x)
        self.outputs = [self.op("Identity", x), *self.states]

    def save(self):
        return save_model("m.onnx", self.nodes, self.inputs, self.constants, self.outputs)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def fresh_name(self):
        self.made += 1
        return f"t{self.made}"

    def name_of(self, operand):
        if isinstance(operand, Matrix | str):
            return getattr(operand, "name", operand)
        self.constants[name := self.fresh_name()] = np.asarray(operand)
        return name

    def op(self, kind, *operands, **attributes):
        inputs = [self.name_of(operand) for operand in operands]
        self.nodes.append(make_node(kind, inputs, [self.fresh_name()], **attributes))
        return self.nodes[-1].output[0]

    def like(self, x, kind, *operands, **attributes):
        return replace(x, name=self.op(kind, x, *operands, **attributes))

    def weights(self, *shape):
        return np.float32(self.random.standard_normal(shape) / np.sqrt(np.prod(shape[:-1])))

    def rows_of(self, x):
        return self.op("Shape", x, end=1)

    def along_rows(self, x, kind, *operands, **attributes):
        """Runs an operator of images over the rows, with the columns as its channels."""
        image = self.op("Unsqueeze", self.op("Transpose", x), [0])
        result = self.op("Squeeze", self.op(kind, image, *operands, **attributes), [0])
        return replace(x, name=self.op("Transpose", result))

    def subgraph(self, build, inputs=()):
        outer, self.nodes = self.nodes, []
        results = [self.op("Identity", result) for result in build()]
        inner, self.nodes = self.nodes, outer
        return make_graph(inner, "body", inputs, map(make_empty_tensor_value_info, results))


def dense(g, x):
    columns = g.pick(1, 5, 16, 23)
    product = Matrix(g.op("MatMul", x, g.weights(x.columns, columns)), columns)
    return g.like(product, g.pick("Tanh", "Sigmoid", "Softsign"))


def convolution(g, x):
    size, columns = g.pick(1, 3, 5), g.pick(2, 8, 11)
    weights = g.weights(size, x.columns, columns).T
    y = g.along_rows(x, "Conv", weights, pads=[size // 2] * 2, strides=[g.pick(1, 2)])
    return replace(y, columns=columns)


def pool(g, x):
    window = {"kernel_shape": [3], "pads": [1, 1], "strides": [g.pick(1, 2, 3)]}
    return g.along_rows(x, g.pick("MaxPool", "AveragePool"), ceil_mode=g.pick(0, 1), **window)


def resize(g, x):
    size = g.op("Concat", g.op("Add", g.rows_of("x"), [g.pick(0, 3)]), [x.columns], axis=0)
    return g.like(x, "Resize", "", "", size, mode="linear")


def centre(g, x):
    return g.like(x, "Sub", g.op(g.pick("ReduceMean", "ReduceMax"), x, [0]))


def scan(g, x):
    return g.like(x, "CumSum", np.int64(0), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))


def attention(g, x):
    bounded = g.op("Tanh", x)
    scores = g.op("MatMul", bounded, g.op("Transpose", bounded))
    return replace(x, name=g.op("MatMul", g.op("Softmax", scores), x))


def pad_to_a_multiple(g, x):
    rows, step = g.rows_of(x), np.float32([g.pick(3, 8)])
    steps = g.op("Ceil", g.op("Div", g.op("Cast", rows, to=FLOAT), step))
    margin = g.op("Sub", g.op("Cast", g.op("Mul", steps, step), to=INT64), rows)
    pads = g.op("Concat", [0, 0], margin, [0], axis=0)
    return g.like(x, "Pad", pads, mode=g.pick("constant", "edge"))


def later_part(g, x):
    start = g.op("Div", g.rows_of(x), [g.pick(2, 3)])
    return g.like(x, "Slice", start, [2**62], [0], [g.pick(1, 2)])


def join(g, x):
    return g.like(x, "Concat", g.op("Slice", g.op("Neg", x), [0], [g.pick(1, 4)]), axis=0)


def add_positions(g, x):
    positions = g.op("Range", np.int64(0), g.op("Squeeze", g.rows_of(x)), np.int64(1))
    return g.like(x, "Add", g.op("Gather", g.weights(7, x.columns), g.op("Mod", positions, [7])))


def select_rows(g, x):
    """The last row always stays. What decides is an input, so no rounding can tip it."""
    first = g.op("Reshape", g.op("Slice", "x", [0], [1], [1]), [-1])
    positions = g.op("Range", np.int64(1), g.op("Squeeze", g.rows_of(x)), np.int64(1))
    marks = g.op("Gather", first, g.op("Mod", positions, g.rows_of("x")))
    stays = g.op("Concat", g.op("Greater", marks, np.float32(0)), [True], axis=0)
    return g.like(x, "Compress", stays, axis=0)


def branch(g, x):
    is_positive = g.op("Greater", g.op("GatherND", "x", [0, 0]), np.float32(0))
    ways = {
        f"{way}_branch": g.subgraph(lambda: [g.pick(centre, scan, later_part, join)(g, x)])
        for way in ("then", "else")
    }
    return replace(x, name=g.op("If", is_positive, **ways))


def loop(g, x):
    trips = g.op("Mod", g.op("Squeeze", g.rows_of(x)), np.int64(4))
    count, goes_on, carried = (g.fresh_name() for _ in range(3))
    inputs = [
        onnx.helper.make_tensor_value_info(count, INT64, []),
        onnx.helper.make_tensor_value_info(goes_on, onnx.TensorProto.BOOL, []),
        onnx.helper.make_tensor_value_info(carried, FLOAT, None),
    ]
    step = g.pick(centre, attention, add_positions)
    body = g.subgraph(lambda: [goes_on, step(g, replace(x, name=carried))], inputs)
    return replace(x, name=g.op("Loop", trips, np.array(True), x, body=body))


def cache(g, x):
    """It grows by as many rows as the input has, which is a formula whatever came before."""
    g.inputs["past"], g.dims["p"] = ["p", x.columns], (0, MOST_PAST)
    seen = g.op("MatMul", "x", g.weights(g.inputs["x"][1], x.columns))
    present = g.op("Concat", "past", g.op("Add", seen, g.op("ReduceMean", x, [0])), axis=0)
    g.states[present] = "past"
    return replace(x, name=present)


def running_state(g, x):
    g.inputs["memory"] = [1, x.columns]
    updated = g.op("Tanh", g.op("Add", "memory", g.op("ReduceMean", x, [0])))
    g.states[updated] = "memory"
    return g.like(x, "Add", updated)


STEPS = [
    *(dense, convolution, pool, resize, centre, scan, attention),
    *(pad_to_a_multiple, later_part, join, add_positions, select_rows, branch, loop),
]
