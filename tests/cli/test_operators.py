"""Every ONNX operator that hone imports, against ONNX Runtime."""

import numpy as np
import pytest
from conftest import assert_matches_reference, floats, hone, run_package, save_model
from onnx import helper, numpy_helper


class Const:
    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


def case(op, *operands, opset=20, **attributes):
    return pytest.param(op, operands, opset, attributes, id=op)


X, Y = floats(2, 3, 7), floats(3, 1)
IMAGE = floats(2, 6, 9, 11)
NANS = np.where(X > 1, np.nan, X).astype(np.float32)
INTEGERS = (X * 9).astype(np.int64)
CHANNEL = [Const(np.abs(floats(6, seed=seed))) for seed in range(4)]

CASES = [
    *(case(op, X, Y) for op in ["Add", "Sub", "Mul", "Div"]),
    *(case(op, NANS, Y, NANS[::-1].copy()) for op in ["Min", "Max"]),
    *(case(op, X.round(), Y.round()) for op in ["Equal", "Less", "Greater"]),
    *(case(op, INTEGERS, Const(2)) for op in ["LessOrEqual", "GreaterOrEqual", "Div"]),
    *(case(op, X > 0, Y > 0) for op in ["And", "Or"]),
    *(case(op, X * 3) for op in ["Relu", "Exp", "Erf", "Tanh", "Sigmoid", "Gelu", "Neg", "Sqrt"]),
    case("Gelu", X * 3, approximate="tanh"),
    *(case(op, X * 3) for op in ["HardSigmoid", "HardSwish"]),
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
    *(case(op, IMAGE) for op in ["GlobalAveragePool", "GlobalMaxPool", "Identity", "Transpose"]),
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
]


@pytest.mark.parametrize(("op", "operands", "opset", "attributes"), CASES)
def test_operator(op, operands, opset, attributes):
    named = {f"x{i}": value for i, value in enumerate(operands)}
    inputs = {name: value for name, value in named.items() if not isinstance(value, Const)}
    constants = {name: value.value for name, value in named.items() if name not in inputs}
    node = helper.make_node(op, named, ["y"], **attributes)
    assert_matches_reference(save_model("m.onnx", [node], inputs, constants, opset=opset), inputs)


def test_outputs_may_repeat_or_be_inputs():
    nodes = [helper.make_node("Relu", ["x"], ["y"]), helper.make_node("Identity", ["y"], ["z"])]
    inputs = {"unused": Y, "x": X}
    assert_matches_reference(save_model("m.onnx", nodes, inputs, outputs="zxy"), inputs)


def test_an_index_out_of_range_is_clamped():
    inputs = {"x": X, "i": np.array([2**40, -(2**40)])}
    hone("compile", save_model("m.onnx", [helper.make_node("Gather", "xi", "y")], inputs))
    np.testing.assert_array_equal(run_package("module.tar", inputs)[0], X[[1, 0]])


def test_an_overlong_bias_is_cut_with_a_warning():
    constants = {"w": np.zeros((2, 3, 1), np.float32), "b": np.float32([5, 6, 7])}
    model = save_model("m.onnx", [helper.make_node("Conv", "xwb", "y")], {"x": X}, constants)
    assert "3 values for 2 channels" in hone("compile", model).stderr
    np.testing.assert_array_equal(run_package("module.tar", {"x": X})[0][0, :, 0], [5, 6])
