"""Each TFLite operator on floats and plain integers, against the reference kernels."""

import numpy as np
import pytest
from conftest import assert_close, floats, hone, run_package
from tflite_models import Operand, Writer, assert_matches_reference, const, schema

pytestmark = pytest.mark.slow

F32, I32 = np.float32, np.int32
X, Y, IMAGE = floats(2, 3, 7), floats(3, 1), floats(2, 6, 9, 4)
INTEGERS, DIVISORS = (X * 20).astype(I32), I32([3, -4, 5, -2, 7, 1, -9])
WINDOW = {"strideH": 2, "strideW": 1, "fusedActivationFunction": 3}
POOL = {"kind": "Pool2D", "filterHeight": 3, "filterWidth": 2, **WINDOW}


def case(name, *inputs, out=F32, **options):
    return pytest.param(name, inputs, out, options, id=name)


def each(names, *operands, **more):
    return [case(name, *operands, **more) for name in names.split()]


def weights(*shape):
    return const(floats(*shape, seed=3))


CASES = [
    *each("ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU", X * 3),
    *each("RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE", X * 3),
    *each("LOG RSQRT SQRT", abs(X)),
    *(
        case(kind.upper(), X, Y, kind=kind, fusedActivationFunction=2)
        for kind in ["Add", "Sub", "Mul", "Div"]
    ),
    *each("FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE", X, Y),
    *each("FLOOR_DIV FLOOR_MOD BITWISE_XOR", INTEGERS, DIVISORS, out=I32),
    *each(
        "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", INTEGERS % 4, DIVISORS, out=bool
    ),
    *each("LOGICAL_AND LOGICAL_OR", X > 0, Y > 0, out=bool),
    case("LOGICAL_NOT", X > 0, out=bool),
    case("RIGHT_SHIFT", INTEGERS, abs(DIVISORS), out=I32),
    case("POW", abs(X), Y),
    case("ADD_N", X, X * 2, X**2),
    case("CAST", X * 9, out=I32),
    case("SELECT", np.array([True, False]), X, -X),
    case("SELECT_V2", Y > 0, X, const(F32(2))),
    case("DEQUANTIZE", const(X.astype(np.float16))),
    *(case("GELU", X * 2, kind="Gelu", approximate=form) for form in (False, True)),
    case("LEAKY_RELU", X, kind="LeakyRelu", alpha=0.3),
    case("SOFTMAX", X, kind="Softmax", beta=0.7),
    case("L2_NORMALIZATION", X, kind="L2Norm"),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        IMAGE,
        kind="LocalResponseNormalization",
        radius=1,
        bias=2,
        alpha=0.3,
        beta=0.6,
    ),
    case(
        "CONV_2D",
        IMAGE,
        weights(6, 3, 2, 2),
        weights(6),
        kind="Conv2D",
        dilationWFactor=2,
        **WINDOW,
    ),
    case(
        "DEPTHWISE_CONV_2D",
        IMAGE,
        weights(1, 3, 3, 8),
        weights(8),
        kind="DepthwiseConv2D",
        depthMultiplier=2,
        padding=1,
        **WINDOW,
    ),
    case(
        "CONV_3D",
        IMAGE[None],
        weights(2, 3, 2, 4, 5),
        weights(5),
        kind="Conv3D",
        strideD=1,
        **WINDOW,
    ),
    case(
        "TRANSPOSE_CONV",
        const([2, 11, 9, 5]),
        weights(5, 3, 4, 4),
        IMAGE,
        weights(5),
        kind="TransposeConv",
        **WINDOW,
    ),
    case("FULLY_CONNECTED", X, weights(5, 7), None, kind="FullyConnected", keepNumDims=True),
    case(
        "FULLY_CONNECTED",
        X,
        weights(5, 21),
        weights(5),
        kind="FullyConnected",
        fusedActivationFunction=1,
    ),
    case("BATCH_MATMUL", X, floats(5, 3), kind="BatchMatMul", adjX=True, adjY=True),
    *each("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", IMAGE * 4, **POOL),
    *each("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", X, const([-1, 0, 2]), kind="Reducer"),
    case("REDUCE_ANY", X > 1, const([1]), out=bool, kind="Reducer", keepDims=True),
    case("ARG_MAX", X.round(), const(1), out=I32, kind="ArgMax", outputType=2),
    case("ARG_MIN", X.round(), const(-1), out=np.int64, kind="ArgMin", outputType=4),
    case("TOPK_V2", floats(2, 333).round(1), const(5), out=[F32, I32]),
    case("CUMSUM", X, const(2), kind="Cumsum", exclusive=True, reverse=True),
    case("RESHAPE", X, const([-1, 6])),
    case("RESHAPE", X, kind="Reshape", newShape=[7, -1]),
    case("CONCATENATION", X, X[:, :1] * 2, kind="Concatenation", axis=-2),
    case("PACK", X, -X, kind="Pack", valuesCount=2, axis=-1),
    case("UNPACK", X, out=[F32] * 3, kind="Unpack", num=3, axis=1),
    case("SPLIT", const(2), IMAGE, out=[F32] * 3, kind="Split", numSplits=3),
    case("SPLIT_V", X, const([2, -1, 1]), const(-1), out=[F32] * 3, kind="SplitV", numSplits=3),
    case("PAD", X, const([[0, 1], [2, 0], [1, 3]])),
    case("PADV2", Y, const([[0, 1], [2, 0]]), const(F32(4))),
    *(
        case("MIRROR_PAD", X, const([[0, 0], [2, 1], [3, 4]]), kind="MirrorPad", mode=mode)
        for mode in (0, 1)
    ),
    case("SLICE", X, const([1, 0, 2]), const([-1, 2, 4])),
    case(
        "STRIDED_SLICE",
        X,
        const([-1, 0, 5]),
        const([0, 9, 0]),
        const([1, 2, -2]),
        kind="StridedSlice",
        shrinkAxisMask=1,
        endMask=4,
    ),
    case(
        "STRIDED_SLICE",
        X,
        const([0, 0, 1]),
        const([0, 0, 4]),
        const([1, 1, 1]),
        kind="StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
    ),
    case("GATHER", X, I32([[6, 0], [2, 2]]), kind="Gather", axis=2),
    case("GATHER", X, I32([[1, 0], [2, 2]]), kind="Gather", axis=1, batchDims=1),
    case("GATHER_ND", X, I32([[1, 2], [0, 1]])),
    case("SCATTER_ND", I32([[1], [3], [1]]), X[0], const([5, 7])),
    case("EMBEDDING_LOOKUP", I32([4, 0, 4]), weights(5, 9)),
    case("EMBEDDING_LOOKUP", I32([4, 0]), const(INTEGERS.reshape(6, 7), np.int8, scale=0.1)),
    case("ONE_HOT", I32([2, -1, 0]), const(4), const(F32(5)), const(F32(1)), kind="OneHot", axis=0),
    case("REVERSE_V2", X, const([1])),
    case("REVERSE_SEQUENCE", X, I32([5, 2]), kind="ReverseSequence", seqDim=2),
    case("TRANSPOSE", X, const([2, 0, 1])),
    case("TILE", X, const([2, 1, 3])),
    case("SQUEEZE", Y, kind="Squeeze"),
    case("EXPAND_DIMS", X, const(-1)),
    case("BROADCAST_TO", Y, const([2, 3, 4])),
    case("FILL", const([2, 3]), np.array(F32(7))),
    case("RANGE", const(9), const(-2), const(-3), out=I32),
    case("SHAPE", X, out=I32, kind="Shape", outType=2),
    case("RANK", X, out=I32),
    case("SPACE_TO_DEPTH", IMAGE, kind="SpaceToDepth", blockSize=3),
    case("DEPTH_TO_SPACE", floats(1, 3, 2, 12), kind="DepthToSpace", blockSize=2),
    case("SPACE_TO_BATCH_ND", IMAGE, const([2, 3]), const([[1, 1], [0, 3]])),
    case("BATCH_TO_SPACE_ND", floats(12, 2, 3, 2), const([2, 3]), const([[1, 0], [0, 2]])),
    *(
        case(name, IMAGE, const([13, 5]), kind=kind, **options)
        for name, kind in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for options in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
    ),
    case(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        X,
        weights(5, 7),
        weights(5, 5),
        weights(5),
        Operand(floats(2, 5), variable=True),
        kind="SequenceRNN",
        fusedActivationFunction=4,
    ),
    case(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        X,
        *(
            const(floats(*shape, seed=gate))
            for shape, gates in [((5, 7), 4), ((5, 5), 4), ((5,), 7)]
            for gate in range(gates)
        ),
        None,
        None,
        *(Operand(floats(2, 5), variable=True) for _ in range(2)),
        kind="UnidirectionalSequenceLSTM",
        fusedActivationFunction=4,
        cellClip=0.8,
    ),
]


@pytest.mark.parametrize(("name", "inputs", "out", "options"), CASES)
def test_operator(name, inputs, out, options):
    writer = Writer()
    writer.op(name, inputs, out, **options)
    assert_matches_reference(writer.save(), writer.feeds)


@pytest.mark.parametrize("stored", [np.int8, np.uint8])
def test_int8_weights_with_float_data_are_dequantized(stored):
    integers, scales = (floats(5, 7) * 40).astype(np.int8), F32([1, 2, 3, 4, 5]) / 64
    writer = Writer()
    writer.op(
        "FULLY_CONNECTED",
        [X[0], const(integers.view(stored), scale=scales), None],
        F32,
        "FullyConnected",
    )
    hone("compile", writer.save())
    assert_close(run_package("module.tar", writer.feeds), [X[0] @ (integers.T * scales)])


def test_a_loop_is_unrolled():
    writer = Writer()
    state = [Operand(I32), Operand(F32)]
    writer.op("WHILE", [const(0), X], state, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    for is_body in (False, True):
        writer.begin_subgraph()
        counter, value = Operand(np.array(I32(0))), Operand(X)
        writer.index(counter), writer.index(value)
        if is_body:
            results = [
                writer.op("ADD", [counter, const(1)], I32, "Add"),
                writer.op("SIN", [value], F32),
            ]
            writer.graph.outputs = [writer.index(result) for result in results]
        else:
            writer.op("LESS", [counter, const(3)], bool)
    hone("compile", writer.save())
    assert_close(
        run_package("module.tar", writer.feeds), [np.array(I32(3)), np.sin(np.sin(np.sin(X)))]
    )


def test_sparse_weights_in_blocks():
    def level(extent=0, segments=None, indices=None):
        result = schema.DimensionMetadataT()
        result.denseSize = extent
        if segments:
            result.format, result.arraySegmentsType, result.arrayIndicesType = 1, 3, 2
            result.arraySegments, result.arrayIndices = (
                schema.Uint8VectorT(),
                schema.Uint16VectorT(),
            )
            result.arraySegments.values, result.arrayIndices.values = segments, indices
        return result

    stored = const(floats(3, 2, 2))
    stored.sparsity = schema.SparsityParametersT()
    stored.sparsity.traversalOrder, stored.sparsity.blockMap = [0, 1, 2, 3], [0, 1]
    stored.sparsity.dimMetadata = [level(2), level(0, [0, 2, 3], [0, 2, 1]), level(2), level(2)]
    writer = Writer()
    writer.op("DENSIFY", [stored], F32)
    writer.graph.tensors[0].shape = [4, 6]
    assert np.count_nonzero(assert_matches_reference(writer.save(), {})[0]) == 12


def test_an_input_can_be_resized():
    writer = Writer()
    writer.op("RELU", [X], F32)
    inputs = {"t0": floats(5, 3, 7)}
    assert_matches_reference(writer.save(), inputs, "--input-shapes", "t0:[5,3,7]")
