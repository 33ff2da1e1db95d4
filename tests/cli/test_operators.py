"""The ONNX operators that hone imports, against ONNX Runtime."""

import numpy as np
import pytest
from conftest import assert_matches_reference, floats, hone, run_package, save_model
from onnx import helper, numpy_helper

pytestmark = pytest.mark.slow


class Const:
    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


def case(op, *operands, opset=20, outputs="y", **attributes):
    return pytest.param(op, operands, opset, outputs, attributes, id=op)


def each(names, *operands, **more):
    return [case(name, *operands, **more) for name in names.split()]


def weights(*shape):
    return Const(floats(*shape, seed=5) / 2)


def recurrent(op, gates, ways, *more, **attributes):
    constants = [weights(ways, 4 * gates, 7), weights(ways, 4 * gates, 4), weights(ways, 8 * gates)]
    outputs = "yhc" if op == "LSTM" else "yh"
    return case(
        op, floats(5, 3, 7), *constants, *more, outputs=outputs, hidden_size=4, **attributes
    )


X, Y = floats(2, 3, 7), floats(3, 1)
IMAGE = floats(2, 6, 9, 11)
NANS = np.where(X > 1, np.nan, X).astype(np.float32)
INTEGERS = (X * 9).astype(np.int64)
CHANNEL = [Const(np.abs(floats(6, seed=seed))) for seed in range(4)]
HUGE = (INTEGERS * (2**57 + 1)).astype(np.uint64)
LENGTHS = np.int32([5, 2, 0])
BYTES = (X * 40).astype(np.int8)
HEADS = floats(2, 4, 5, 8)
TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]

CASES = [
    *each("Add Sub Mul Div", X, Y),
    *each("Min Max", NANS, Y, NANS[::-1].copy()),
    *each("Equal Less Greater", X.round(), Y.round()),
    *each("LessOrEqual GreaterOrEqual Div", INTEGERS, Const(2)),
    *each("And Or", X > 0, Y > 0),
    *each("Relu Exp Erf Tanh Sigmoid Gelu Neg Sqrt", X * 3),
    case("Gelu", X * 3, approximate="tanh"),
    *each("HardSigmoid HardSwish", X * 3),
    case("HardSigmoid", X * 3, alpha=0.4, beta=0.3),
    *(case("Pow", X, Const(exponent, "f")) for exponent in [0.5, 3]),
    case("Not", X > 0),
    case("Where", X > 0, X, Y),
    case("Cast", X * 9, to=6),
    case("Clip", X, Const(-0.5, "f"), Const(0.25, "f")),
    case("Clip", X, opset=9, max=0.25),
    *(case(f"Reduce{kind}", X, Const([0, -1])) for kind in ["Sum", "Mean", "Min", "Max"]),
    case("ReduceMean", X, opset=13, axes=[1], keepdims=0),
    case("ReduceSum", X),
    case("Softmax", X * 50, axis=1),
    case("Softmax", X, opset=11),
    case("LayerNormalization", X + 10, Const(floats(3, 7)), axis=1),
    case("BatchNormalization", IMAGE, *CHANNEL),
    case("MatMul", X, floats(7)),
    case("MatMul", floats(5, 1, 4, 3), X),
    case("Gemm", floats(7, 3), Const(floats(5, 7)), Y, transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Conv", IMAGE, Const(floats(9, 2, 3, 2)), Const(floats(9)), group=3, pads=[0, 1, 2, 0]),
    case("Conv", IMAGE, floats(4, 6, 2, 3), strides=[2, 3], auto_pad="SAME_LOWER"),
    case("Conv", X, Const(floats(5, 3, 2)), dilations=[3]),
    case("Conv", floats(1, 2, 4, 5, 6), Const(floats(3, 2, 2, 3, 3)), auto_pad="SAME_UPPER"),
    case("MaxPool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 3], pads=[1] * 4, ceil_mode=1),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    *each("GlobalAveragePool GlobalMaxPool Identity Transpose", IMAGE),
    case("Reshape", X, Const([0, -1, 3])),
    case("Flatten", X, axis=-1),
    case("Squeeze", Y),
    case("Unsqueeze", X, Const([0, -1])),
    case("Expand", Y, Const([2, 1, 5])),
    case("Slice", X, Const([-1, 1]), Const([-(2**63), 99]), Const([2, 1]), Const([-2, 1])),
    case("Slice", X, Const([2]), Const([1])),
    case("Concat", X, floats(2, 0, 7), X[:, :2].copy(), axis=-2),
    case("Gather", X, np.array([[6, -1], [0, -7]]), axis=2),
    case("Gather", X, Const(-2), axis=1),
    case("GatherElements", X, INTEGERS % 5 - 2, axis=1),
    case("GatherND", X, np.array([[[2, 6]], [[-1, 0]]]), batch_dims=1),
    case("Shape", X, start=-2),
    case("Range", Const(9), Const(-2), Const(-3)),
    case("Constant", value_floats=[1.5, 2.0]),
    case("ConstantOfShape", Const([2, 3]), value=numpy_helper.from_array(np.array([7]))),
    *each("Abs Atan Asinh Ceil Celu Cos Cosh Elu Floor", X * 3),
    *each("LeakyRelu Log LogSoftmax Mish", X * 3),
    *each("Reciprocal Selu Shrink Sign Sin Sinh Softplus Softsign Tan ThresholdedRelu", X * 3),
    *each("Acos Acosh Asin Atanh Hardmax LpNormalization Size Dropout Trilu", X),
    *each("Exp Log Sigmoid Tanh Softmax", X.astype(np.float64)),
    *each("PRelu Pow Sum Mean", X, Y),
    *each("Mod BitwiseAnd BitwiseOr BitwiseXor", INTEGERS, Const(-5)),
    *each("Div Mod Less Max", HUGE, HUGE[::-1] | 1),
    case("Round", (X * 4).round() / 2),
    case("Mod", X * 9, Y, fmod=1),
    case("Pow", INTEGERS, abs(INTEGERS) % 7),
    case("BitShift", HUGE, HUGE % 64, direction="RIGHT"),
    case("BitwiseNot", BYTES),
    case("Xor", X > 0, Y > 0),
    case("IsNaN", NANS),
    case("IsInf", np.float32([1, np.inf, -np.inf]), detect_positive=0),
    case("CastLike", HUGE, X),
    case("Hardmax", X, opset=11),
    *(
        case(f"Reduce{kind}", abs(X), Const([1]))
        for kind in ["L1", "L2", "LogSum", "LogSumExp", "Prod", "SumSquare"]
    ),
    case("ReduceMean", INTEGERS, Const([2])),
    case("ArgMax", X.round(), axis=-1, select_last_index=1),
    case("ArgMin", INTEGERS % 3, axis=1, keepdims=0),
    case("TopK", floats(2, 777, 3).round(1), Const([9]), outputs="yi", axis=1),
    case("TopK", INTEGERS, Const([7]), outputs="yi", largest=0),
    case("TopK", X, outputs="yi", opset=9, k=2),
    case("CumSum", floats(3, 300), Const(1)),
    case("CumSum", INTEGERS, Const(-2), exclusive=1, reverse=1),
    case("SoftmaxCrossEntropyLoss", X, INTEGERS[:, 0] % 3, abs(Y[:, 0]), ignore_index=1),
    case("InstanceNormalization", IMAGE, *CHANNEL[:2]),
    case("GroupNormalization", IMAGE, *CHANNEL[:2], opset=21, num_groups=2),
    case("RMSNormalization", X, weights(7), opset=23),
    case("MeanVarianceNormalization", IMAGE),
    case("LRN", IMAGE, size=3, alpha=0.5),
    case("ConvTranspose", IMAGE, weights(6, 5, 2, 2), weights(5), strides=[2, 2]),
    case(
        "ConvTranspose",
        IMAGE,
        floats(6, 2, 4, 3),
        group=3,
        strides=[2, 3],
        dilations=[1, 2],
        pads=[1, 5, 2, 0],
        output_padding=[1, 2],
    ),
    case("ConvTranspose", X, weights(3, 2, 4), strides=[3], auto_pad="SAME_LOWER"),
    case(
        "ConvTranspose",
        floats(1, 2, 3, 4, 3),
        weights(2, 3, 1, 2, 3),
        strides=[2, 1, 2],
        output_shape=[5, 4, 7],
    ),
    case(
        "ConvInteger",
        (IMAGE * 30 + 128).astype(np.uint8),
        Const(abs(floats(4, 6, 3, 3)) * 60, np.uint8),
        Const(131, np.uint8),
        pads=[1] * 4,
    ),
    *(
        case(
            "MaxPool",
            IMAGE.round(),
            outputs="yi",
            kernel_shape=[2, 3],
            pads=[1] * 4,
            storage_order=order,
        )
        for order in (0, 1)
    ),
    case("LpPool", IMAGE, kernel_shape=[2, 3], p=3),
    case("GlobalLpPool", IMAGE),
    *(
        case(
            "Resize",
            IMAGE,
            None,
            None,
            Const([2, 6, 20, 4]),
            mode=mode,
            coordinate_transformation_mode=transform,
        )
        for mode in ["nearest", "linear", "cubic"]
        for transform in TRANSFORMS
    ),
    case(
        "Resize",
        IMAGE,
        None,
        Const([1, 1, 2, 3], "f"),
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    ),
    case("Resize", IMAGE, None, Const([1, 1, 0.3, 0.6], "f"), mode="linear", antialias=1),
    case("Resize", IMAGE, Const([1, 1, 0.6, 1.7], "f"), opset=10),
    case("Upsample", IMAGE, opset=7, mode="linear", scales=[1.0, 1.0, 2.0, 1.5]),
    *(
        case("GridSample", IMAGE, floats(2, 4, 5, 2), mode=mode, padding_mode=padding)
        for mode, padding in [("linear", "zeros"), ("nearest", "border"), ("cubic", "reflection")]
    ),
    *(case("Pad", X, Const([0, 2, 3, 1, 0, 4]), mode=mode) for mode in ["edge", "reflect", "wrap"]),
    case("Pad", X, Const([-1, 2, 3, -2]), np.array(np.float32(5)), Const([1, -1])),
    case("Pad", X, opset=9, pads=[0, 0, 1, 0, 2, 0], value=1.5),
    case("Split", X, outputs="abc", axis=2, num_outputs=3),
    case("Split", X, outputs="ab", opset=11, axis=1, split=[2, 1]),
    case("Tile", X, Const([2, 1, 3])),
    *(case("DepthToSpace", floats(2, 12, 3, 5), blocksize=2, mode=mode) for mode in ["DCR", "CRD"]),
    case("SpaceToDepth", floats(2, 3, 4, 6), blocksize=2),
    case("CenterCropPad", X, Const([6, 4]), axes=[1, 2]),
    case("EyeLike", Y @ Y.T, k=1),
    case("NonZero", Const(X > 1)),
    case("Compress", X, Const([True, False, True]), axis=1),
    case("OneHot", INTEGERS % 6 - 2, Const(4), Const([2, 5], "f"), axis=1),
    case("ReverseSequence", X, np.array([3, 1]), batch_axis=0, time_axis=1),
    *(
        case(
            "ScatterElements",
            X,
            INTEGERS[:1, :2] % 14 - 7,
            Y[:2] * X[:1, :2],
            axis=2,
            reduction=how,
        )
        for how in ["none", "add", "mul", "min", "max"]
    ),
    case("Scatter", X, Const(INTEGERS[:, :1] % 3), X[:, :1] * 9, opset=10, axis=1),
    *(case("ScatterND", X, wrap([[1, -1], [0, 1]]), floats(2, 7)) for wrap in (Const, np.array)),
    case("Einsum", X, floats(2, 5, 7), equation="bik,bjk->bji"),
    case("Einsum", floats(1, 3, 3), X, floats(7), equation="...ii,...ij,j"),
    case(
        "Attention",
        HEADS,
        floats(2, 2, 6, 8),
        floats(2, 2, 6, 3),
        floats(5, 6),
        opset=23,
    ),
    case("Attention", HEADS, HEADS[::-1].copy(), -HEADS, opset=23, is_causal=1),
    case("Attention", HEADS, HEADS, HEADS, opset=23, softcap=2.0),
    case(
        "RotaryEmbedding",
        HEADS,
        weights(9, 2),
        floats(9, 2),
        INTEGERS[:, 0, :5] % 9,
        opset=23,
        interleaved=1,
        rotary_embedding_dim=4,
    ),
    recurrent("RNN", 1, 1, direction="reverse", activations=["LeakyRelu"], activation_alpha=[0.3]),
    recurrent(
        "GRU", 3, 2, LENGTHS, floats(2, 3, 4), direction="bidirectional", linear_before_reset=1
    ),
    recurrent("GRU", 3, 1, clip=0.7),
    recurrent(
        "LSTM",
        4,
        2,
        LENGTHS,
        floats(2, 3, 4),
        -floats(2, 3, 4),
        weights(2, 12),
        direction="bidirectional",
    ),
    recurrent("LSTM", 4, 1, input_forget=1, clip=0.9),
    case("QuantizeLinear", X, Const([0.01, 0.02, 0.5], "f"), Const([3, -9, 0], np.int8)),
    case("DequantizeLinear", BYTES, abs(floats(2, 3, 2)), opset=21, axis=2, block_size=4),
    case("DynamicQuantizeLinear", X, outputs="ysz"),
]


def write(path, op, operands, opset, outputs, attributes):
    named = {f"x{i}": value for i, value in enumerate(operands)}
    inputs = {name: value for name, value in named.items() if not isinstance(value, Const | None)}
    constants = {name: value.value for name, value in named.items() if isinstance(value, Const)}
    names = ["" if value is None else name for name, value in named.items()]
    node = helper.make_node(op, names, outputs, **attributes)
    return save_model(path, [node], inputs, constants, outputs, opset), inputs


@pytest.mark.parametrize(("op", "operands", "opset", "outputs", "attributes"), CASES)
def test_operator(op, operands, opset, outputs, attributes):
    assert_matches_reference(*write("m.onnx", op, operands, opset, outputs, attributes))


def test_an_unchecked_scatter_out_of_range_is_dropped():
    inputs = {"x": X, "i": np.array([[0, 3], [2**62, 0], [1, -4]]), "u": floats(3, 7)}
    model = save_model("m.onnx", [helper.make_node("ScatterND", "xiu", "y")], inputs)
    hone("compile", model, "--no-check-indices")
    np.testing.assert_array_equal(run_package("module.tar", inputs)[0], X)


def test_outputs_may_repeat_or_be_inputs():
    nodes = [helper.make_node("Relu", ["x"], ["y"]), helper.make_node("Identity", ["y"], ["z"])]
    inputs = {"unused": Y, "x": X}
    assert_matches_reference(save_model("m.onnx", nodes, inputs, outputs="zxy"), inputs)


def test_an_unchecked_index_out_of_range_is_clamped():
    inputs = {"x": X, "i": np.array([2**40, -(2**40)])}
    model = save_model("m.onnx", [helper.make_node("Gather", "xi", "y")], inputs)
    hone("compile", model, "--no-check-indices")
    np.testing.assert_array_equal(run_package("module.tar", inputs)[0], X[[1, 0]])


def test_an_overlong_bias_is_cut_with_a_warning():
    constants = {"w": np.zeros((2, 3, 1), np.float32), "b": np.float32([5, 6, 7])}
    model = save_model("m.onnx", [helper.make_node("Conv", "xwb", "y")], {"x": X}, constants)
    assert "3 values for 2 channels" in hone("compile", model).stderr
    np.testing.assert_array_equal(run_package("module.tar", {"x": X})[0][0, :, 0], [5, 6])
