"""Ways in which people deploy a model. Each wraps the same layers, which map `rows` to `result`."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from conftest import floats, save_model
from onnx import TensorProto
from onnx.helper import make_graph, make_opsetid, make_tensor_value_info
from onnx.helper import make_node as node

ROWS, WIDTH = 48, 256


def rows(seed, count=ROWS):
    return floats(count, WIDTH, seed=seed)


@dataclass
class Deployment:
    nodes: list
    feed: object = lambda seed: {"x": rows(seed)}
    constants: dict = field(default_factory=dict)
    shapes: dict = field(default_factory=dict)
    flags: tuple = ()
    target: str = "llvm -num-cores=1"
    state: dict = field(default_factory=dict)
    shards: int = 1
    varies: bool = False  # Its runs differ in their shapes or in their way through the model.

    def save(self, weights):
        outputs = ["y", *(f"next_{name}" for name in self.state)]
        inputs = self.feed(0) | self.state | self.shapes
        model = onnx.load(
            save_model("m.onnx", self.nodes, inputs, weights | self.constants, outputs)
        )
        model.opset_import.append(make_opsetid("com.microsoft", 1))
        onnx.save(model, "m.onnx")
        return "m.onnx"


def around(layers, *first):
    """The last of `first` makes the rows."""
    first = first or [node("Identity", ["x"], ["rows"])]
    return [*first, *layers, node("Identity", ["result"], ["y"])]


def value(name, element=TensorProto.FLOAT, shape=(ROWS, WIDTH)):
    return make_tensor_value_info(name, element, shape)


def ranges(layers):
    return Deployment(
        around(layers),
        lambda seed: {"x": rows(seed, 40 + seed)},
        shapes={"x": ["n", WIDTH]},
        flags=("--dim", "n=24..64"),
        varies=True,
    )


def state(layers):
    nodes = around(layers, node("Add", ["x", "h"], ["rows"]))
    nodes.append(node("Tanh", ["result"], ["next_h"]))
    return Deployment(nodes, flags=("--state", "next_h=h"), state={"h": 0 * rows(0)})


def branch(layers):
    then = make_graph([node("Neg", ["x"], ["rows"]), *layers], "then", [], [value("result")])
    otherwise = make_graph([node("Abs", ["x"], ["other"])], "else", [], [value("other")])
    return Deployment(
        [node("If", ["flag"], ["y"], then_branch=then, else_branch=otherwise)],
        lambda seed: {"x": rows(seed), "flag": np.array(seed % 4 != 2)},
        varies=True,
    )


def loop(layers):
    going = [value(name, TensorProto.BOOL, []) for name in ("going", "still")]
    body = make_graph(
        [*layers, node("Identity", ["going"], ["still"])],
        "body",
        [value("trip", TensorProto.INT64, []), going[0], value("rows")],
        [going[1], value("result")],
    )
    return Deployment(
        [node("Loop", ["trips", "", "x"], ["y"], body=body)],
        lambda seed: {"x": rows(seed), "trips": np.array(2)},
        varies=True,
    )


def data_dependent_extent(layers):
    return Deployment(
        around(layers, node("Compress", ["x", "keep"], ["rows"], axis=0)),
        lambda seed: {"x": rows(seed), "keep": np.arange(ROWS) % (5 + seed) > 0},
        varies=True,
    )


def index_checks(layers):
    return Deployment(
        around(layers, node("Gather", ["table", "ids"], ["rows"])),
        lambda seed: {"ids": np.random.default_rng(seed).integers(0, 100, ROWS)},
        {"table": rows(0, 100)},
    )


def variants(layers):
    return Deployment(around(layers), target="llvm -mcpu=x86-64-v2 -variants=native -num-cores=1")


def quantized_layer(layers):
    first = [
        node("MatMulInteger", ["x", "bytes"], ["sums"]),
        node("Cast", ["sums"], ["real"], to=TensorProto.FLOAT),
        node("Mul", ["real", "scale"], ["rows"]),
    ]
    return Deployment(
        around(layers, *first),
        lambda seed: {"x": (np.abs(rows(seed)) * 20).astype(np.uint8)},
        {"bytes": (rows(0, WIDTH) * 10).astype(np.int8), "scale": np.float32(3e-4)},
    )


def four_bit_layer(layers):
    sizes = {"K": WIDTH, "N": WIDTH, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    nibbles = np.random.default_rng(0).integers(0, 256, (WIDTH, WIDTH // 32, 16), np.uint8)
    first = node("MatMulNBits", ["x", "nibbles", "scales"], ["rows"], **sizes)
    scales = np.full(WIDTH * WIDTH // 32, 1 / 70, np.float32)
    return Deployment(around(layers, first), constants={"nibbles": nibbles, "scales": scales})


def shards(layers):
    return Deployment(around(layers), shards=2)


ALL = [
    ranges,
    state,
    branch,
    loop,
    data_dependent_extent,
    index_checks,
    variants,
    quantized_layer,
    four_bit_layer,
    shards,
]
