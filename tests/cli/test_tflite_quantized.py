"""Quantized TFLite operators must equal the reference kernels to the bit."""

import numpy as np
import pytest
from conftest import SHARED, error_of, floats, hone
from tflite_models import Operand, Writer, assert_matches_reference, const, pack, unpack

pytestmark = pytest.mark.slow

PUBLIC = SHARED / "models/public"


class Maker:
    """Seeded operands whose scales keep most results away from the ends of their range."""

    def __init__(self, dtype, seed):
        self.dtype, self.random, self.writer = dtype, np.random.default_rng(seed), Writer()
        self.lowest = np.iinfo(dtype).min

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def data(self, *shape, scale=0.03):
        values = self.random.integers(self.lowest, self.lowest + 256, shape).astype(self.dtype)
        return Operand(
            values, scale * self.random.uniform(0.5, 2), self.lowest + self.between(90, 160)
        )

    def result(self, scale=0.03):
        return Operand(
            self.dtype, scale * self.random.uniform(0.7, 1.4), self.lowest + self.between(60, 160)
        )

    def like(self, operand):
        return Operand(self.dtype, operand.scale, operand.zero)

    def layer(self, x, shape, axis=0):
        """Weights, bias and result. Int8 has a scale for each channel, and uint8 a zero point."""
        weights = self.data(*shape, scale=0.01)
        weights.constant, weights.axis = True, axis
        if self.dtype == np.int8:
            weights.value, weights.zero = weights.value.clip(-127), 0
            weights.scale *= self.random.uniform(0.3, 1, shape[axis])
        scale = np.float32(x.scale) * np.float32(weights.scale)
        bias = const(self.random.integers(-9000, 9000, shape[axis]), np.int32, scale=scale)
        return (
            weights,
            bias,
            self.result(np.max(scale) * 100 * np.sqrt(np.prod(shape) / shape[axis])),
        )

    def window(self):
        return {
            "strideH": self.between(1, 2),
            "strideW": self.between(1, 2),
            "padding": self.between(0, 1),
            "fusedActivationFunction": self.between(0, 1),
        }


def convolutions(m):
    for channels, filters, width in [(1, 9, 4), (3, 8, 3), (16, 40, 1), (7, 19, 2)]:
        x = m.data(1, 9, 11, channels)
        weights, bias, y = m.layer(x, (filters, 3, width, channels))
        yield m.writer.op(
            "CONV_2D",
            [x, weights, bias],
            y,
            "Conv2D",
            dilationWFactor=m.between(1, 2),
            **m.window(),
        )


def depthwise(m):
    for channels, multiplier in [(8, 1), (21, 1), (1, 8), (3, 2)]:
        x = m.data(2, 7, 10, channels)
        weights, bias, y = m.layer(x, (1, 3, 3, channels * multiplier), 3)
        yield m.writer.op(
            "DEPTHWISE_CONV_2D",
            [x, weights, bias],
            y,
            "DepthwiseConv2D",
            depthMultiplier=multiplier,
            **m.window(),
        )


def transposed(m):
    x = m.data(1, 5, 6, 6)
    weights, bias, y = m.layer(x, (10, 3, 4, 6))
    yield m.writer.op(
        "TRANSPOSE_CONV",
        [const([1, 10, 12, 10]), weights, x, bias],
        y,
        "TransposeConv",
        strideH=2,
        strideW=2,
    )


def products(m):
    for rows, depth, columns in [(1, 131, 45), (37, 64, 24), (50, 9, 1)]:
        x = m.data(rows, depth)
        weights, bias, y = m.layer(x, (columns, depth))
        yield m.writer.op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected")
    if m.dtype == np.int8:
        yield m.writer.op(
            "BATCH_MATMUL",
            [m.data(2, 19, 33), m.data(2, 21, 33)],
            m.result(0.6),
            "BatchMatMul",
            adjY=True,
        )


def arithmetic(m):
    a, b = m.data(40, 67), m.data(40, 1)
    for name in ["ADD", "SUB", "MUL"]:
        yield m.writer.op(
            name, [a, b], m.result(0.08), name.title(), fusedActivationFunction=m.between(0, 1)
        )
    for name in ["EQUAL", "LESS"]:
        yield m.writer.op(name, [a, b], bool)
    yield m.writer.op("PRELU", [a, m.data(67, scale=0.005)], m.result())
    if m.dtype == np.int8:
        yield m.writer.op("SQUARED_DIFFERENCE", [a, b], m.result(0.3))


def functions(m):
    x = m.data(2000)
    for name in ["RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH", "QUANTIZE"]:
        yield m.writer.op(name, [x], m.result())
    yield m.writer.op("LEAKY_RELU", [x], m.result(), "LeakyRelu", alpha=0.2)
    yield m.writer.op("LOGISTIC", [x], Operand(m.dtype, 1 / 256, m.lowest))
    yield m.writer.op("TANH", [x], Operand(m.dtype, 1 / 128, m.lowest + 128))
    for form in (False, True):
        yield m.writer.op("GELU", [x], m.result(), "Gelu", approximate=form)
    yield m.writer.op("QUANTIZE", [floats(999)], m.result())
    yield m.writer.op("DEQUANTIZE", [x], np.float32)
    if m.dtype == np.int8:
        positive = Operand(x.value, x.scale, m.lowest)
        for name, operand in [("ABS", x), ("EXP", x), ("LOG", positive), ("RSQRT", positive)]:
            yield m.writer.op(name, [operand], m.result())


def reductions(m):
    x = m.data(2, 9, 8, 13)
    for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]:
        yield m.writer.op(
            name, [x], m.like(x), "Pool2D", filterHeight=3, filterWidth=4, **m.window()
        )
    for axes, keep in [([1, 2], True), ([1, 2], False), ([3], True)]:
        yield m.writer.op("MEAN", [x, const(axes)], m.result(0.01), "Reducer", keepDims=keep)
    for width in (2, 40, 900):
        result = Operand(m.dtype, 1 / 128, m.lowest + 128)
        yield m.writer.op("L2_NORMALIZATION", [m.data(50, width)], result, "L2Norm")
    for width, scale in [(2, 0.02), (13, 0.1), (300, 0.3), (400, 0.03)]:
        yield m.writer.op(
            "SOFTMAX",
            [m.data(60, width, scale=scale)],
            Operand(m.dtype, 1 / 256, m.lowest),
            "Softmax",
            beta=1,
        )


def without_reference(m):
    # From a multiplier of a half on, the fixed-point product rounds only once, as floats do.
    x = m.data(30, 2, 13)
    yield m.writer.op("SUM", [x, const([1])], Operand(m.dtype, x.scale * 1.7371, x.zero), "Reducer")
    if m.dtype == np.int8:
        yield m.writer.op("ELU", [m.data(2000)], m.result())


def movements(m):
    x = m.data(1, 5, 7, 9)
    yield m.writer.op("PAD", [x, const([[0, 0], [1, 2], [0, 1], [3, 0]])], m.like(x))
    size = const([13, 9] if m.dtype == np.int8 else [10, 28])
    for centres in (False, True):
        yield m.writer.op(
            "RESIZE_BILINEAR", [x, size], m.like(x), "ResizeBilinear", halfPixelCenters=centres
        )
    other = m.data(1, 5, 7, 2) if m.dtype == np.uint8 else x
    yield m.writer.op("CONCATENATION", [x, other], m.like(x), "Concatenation", axis=3)


FAMILIES = [
    convolutions,
    depthwise,
    transposed,
    products,
    arithmetic,
    functions,
    reductions,
    without_reference,
    movements,
]


def write(family, dtype, seed=0, path="m.tflite"):
    maker = Maker(dtype, seed)
    maker.writer.graph.outputs = [maker.writer.index(result) for result in family(maker)]
    return maker.writer.save(path), maker.writer.feeds


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("family", FAMILIES)
def test_operators(family, dtype, seed):
    for output in assert_matches_reference(*write(family, dtype, seed)):
        assert len(np.unique(output)) > 2 or output.dtype == bool, (
            "a saturated result would check nothing"
        )


@pytest.mark.parametrize("family", [convolutions, depthwise, products])
def test_tuned_operators(family):
    model, inputs = write(family, np.int8)
    hone("tune", model, "--trials", 40, "-o", "t.db")
    assert_matches_reference(model, inputs, "--tuning-records", "t.db", "--require-tuned")


def write_lstm(memory_scale, clip):
    m = Maker(np.int8, 0)
    x, y = m.data(2, 9, 7), Operand(np.int8, 1 / 140, 5)
    weights = [m.data(11, depth, scale=0.005) for depth in (7, 11) for _ in range(4)]
    biases = [const(m.random.integers(-3000, 3000, 11), np.int32) for _ in range(4)]
    state = [
        Operand(np.zeros((2, 11), np.int8), y.scale, y.zero, variable=True),
        Operand(np.zeros((2, 11), np.int16), memory_scale, variable=True),
    ]
    operands = [
        x,
        *(const(w.value.clip(-127), scale=w.scale) for w in weights),
        *[None] * 3,
        *biases,
        None,
        None,
        *state,
        *[None] * 4,
    ]
    m.writer.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        y,
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=4,
        cellClip=clip,
    )
    m.writer.graph.operators[0].intermediates = [m.writer.index(m.like(y)) for _ in range(5)]
    return m.writer.save(), m.writer.feeds


@pytest.mark.parametrize(("memory_scale", "clip"), [(2**-11, 10), (2**-14, 0.7)])
def test_lstm(memory_scale, clip):
    assert len(np.unique(assert_matches_reference(*write_lstm(memory_scale, clip))[0])) > 50


def test_what_cannot_be_exact_is_refused():
    m = Maker(np.uint8, 0)
    m.writer.op(
        "RESIZE_BILINEAR", [m.data(1, 5, 7, 9), const([7, 9])], m.result(), "ResizeBilinear"
    )
    assert "only be resized exactly" in error_of("compile", m.writer.save())
    m = Maker(np.int8, 0)
    m.writer.op("LOG_SOFTMAX", [m.data(5)], m.result())
    assert "(LOG_SOFTMAX): its quantized form is not supported" in error_of(
        "compile", m.writer.save()
    )


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"needs the models in {PUBLIC}")
@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("name", ["ad01", "hello_world", "kws", "resnet8", "vww"])
def test_every_layer_of_a_published_model(name, tuned, tmp_path):
    source = PUBLIC / f"{name}_int8.tflite"
    model = unpack(source)
    graph = model.subgraphs[0]
    graph.outputs = [int(operator.outputs[0]) for operator in graph.operators]
    (tmp_path / "m.tflite").write_bytes(pack(model))
    if tuned:
        hone("tune", "m.tflite", "--trials", 60, "-o", "t.db")
    flags = ["--tuning-records", "t.db", "--require-tuned"] if tuned else []
    assert_matches_reference("m.tflite", dict(np.load(f"{source}.inputs.npz")), *flags)
