"""What TFLite models have around their backbones, and 16x8 quantization."""

import struct

import hone
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from conftest import assert_close, floats, run_package
from conftest import hone as command
from flatbuffers import flexbuffers
from tflite_models import Operand, Writer, assert_matches_reference, const, reference

RANDOM = np.random.default_rng(0)
F, N = np.float32, np.int32


def check(name, inputs, results, kind=None, flags=(), **options):
    writer = Writer()
    writer.op(name, inputs, results, kind, **options)
    return assert_matches_reference(writer.save(), writer.feeds, *flags)


def run(writer):
    command("compile", writer.save())
    return run_package("module.tar", writer.feeds)


SEGMENTS = [floats(6, 3), N([2, 0, -1, 2, 0, 3]), const([5])]
BOUND = {"flags": ["--max-extent", 20]}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "inputs", "results", "options"),
    [
        ("WHERE", [floats(3, 5) > 0], np.int64, {}),
        ("UNIQUE", [N([4, 1, 4, 9, 1, 1])], [N, N], {"kind": "Unique", "idxOutType": 2}),
        ("SEGMENT_SUM", [floats(5, 3), N([0, 0, 1, 2, 2])], F, BOUND),
        *((f"UNSORTED_SEGMENT_{op}", SEGMENTS, F, {}) for op in ("SUM", "PROD", "MIN", "MAX")),
        ("SPARSE_TO_DENSE", [N([[0, 1], [2, 3]]), const([3, 4]), floats(2), const(F(7))], F, {}),
        ("DYNAMIC_UPDATE_SLICE", [floats(4, 6, 3), floats(2, 3, 3), N([1, 5, 0])], F, {}),
        ("SLICE", [floats(4, 6), N([1, 2]), N([2, -1])], F, {}),
        ("SLICE", [floats(4, 6), N([1, 2]), const([2, 3])], F, {}),
        (
            "STRIDED_SLICE",
            [floats(4, 6), N([-1, 5]), N([0, 1]), const([1, -2])],
            F,
            {"kind": "StridedSlice", "shrinkAxisMask": 1},
        ),
        ("RESHAPE", [floats(4, 6), N([-1, 8])], F, {}),
        ("RANGE", [np.array(2, N), np.array(17, N), np.array(4, N)], N, BOUND),
        ("FILL", [N([2, 3]), const(F(1.5))], F, BOUND),
        ("TOPK_V2", [floats(2, 90), np.array(60, N)], [F, N], {}),
    ],
)
def test_computed_places_and_extents(name, inputs, results, options):
    check(name, inputs, results, **options)


@pytest.mark.slow
@pytest.mark.parametrize("most", [4, 50])
def test_padded_suppression(most):
    inputs = [
        RANDOM.random((40, 4), F),
        RANDOM.random(40, F),
        const(most),
        const(F(0.4)),
        const(F(0.3)),
    ]
    check("NON_MAX_SUPPRESSION_V4", inputs, [N, N])
    check("NON_MAX_SUPPRESSION_V5", [*inputs, const(F(0))], [N, F, N])
    check("NON_MAX_SUPPRESSION_V5", [*inputs, const(F(0.25))], [N, F, N])
    inputs[3] = const(F(1))
    check("NON_MAX_SUPPRESSION_V5", [*inputs, np.array(0.5, F)], [N, F, N])


@pytest.mark.sweep
@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("least", [0.1, 0.97])
def test_detection_post_processing(by_class, least):
    anchors = np.hstack([RANDOM.uniform(0.3, 0.7, (60, 2)), np.full((60, 2), 0.3)]).astype(F)
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": least, "nms_iou_threshold": 0.5, "use_regular_nms": by_class}
    options |= {
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "detections_per_class": 4,
    }
    writer = Writer()
    inputs = [floats(1, 60, 4), RANDOM.random((1, 60, 4), F), const(anchors)]
    writer.custom("TFLite_Detection_PostProcess", inputs, [F] * 4, flexbuffers.Dumps(options))
    got, want = run(writer), reference("m.tflite", writer.feeds)
    found = int(want[3][0])
    assert (found == 10) == (least == 0.1)
    for rows in want[:3]:
        rows[:, found:] = 0  # TFLite leaves these as they were.
    assert_close(got, want)


@pytest.mark.parametrize("lengths", [[1, 16], [4, 8], [8, 32]])
def test_spectra_move_as_complex_numbers(lengths):
    writer = Writer()
    spectrum = writer.op("RFFT2D", [floats(2, 5, 12), const(lengths)], np.complex64)
    flat = writer.op("RESHAPE", [spectrum, const([2, -1])], np.complex64)
    parts = [writer.op(name, [flat], F) for name in ("REAL", "IMAG", "COMPLEX_ABS")]
    writer.graph.outputs = [writer.index(part) for part in parts]
    want = np.fft.rfft2(writer.feeds["t0"], lengths).reshape(2, -1)
    assert_close(run(writer), [F(want.real), F(want.imag), F(abs(want))], 1e-6)


@pytest.mark.parametrize("quantized", [False, True])
def test_svdf_remembers(quantized):
    def whole(dtype, most, *shape):
        return RANDOM.integers(-most, most, shape).astype(dtype)

    writer = Writer()
    if quantized:
        frames, result = [whole(np.int8, 127, 2, 10) for _ in range(6)], Operand(np.int8, 0.3, 4)
        inputs = [
            Operand(frames[0], 0.05, -3),
            const(whole(np.int8, 127, 6, 10), scale=0.01),
            const(whole(np.int16, 9000, 6, 4), scale=1e-4),
            const(whole(N, 10**6, 3), scale=2e-7),
            Operand(np.zeros((2, 24), np.int16), 2e-3, variable=True),
        ]
    else:
        frames, result = [floats(2, 10, seed=seed) for seed in range(6)], F
        weights = [const(floats(6, 10)), const(floats(6, 4)), const(floats(3))]
        inputs = [frames[0], *weights, Operand(np.zeros((2, 24), F), variable=True)]
    writer.op("SVDF", inputs, result, "SVDF", rank=2, fusedActivationFunction=1)
    module = hone.compile(hone.load(writer.save()))
    interpreter = Interpreter("m.tflite")
    interpreter.allocate_tensors()
    for x in frames:
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        assert_close(module.run({"t0": x}), [interpreter.get_tensor(5)])


def shorts(*shape, scale=1e-4):
    return Operand(RANDOM.integers(-32768, 32768, shape).astype(np.int16), scale)


def short_layer(weights, channels, axis=0):
    scales = RANDOM.uniform(5e-4, 1e-3, channels)
    return [
        const(RANDOM.integers(-127, 128, weights).astype(np.int8), scale=scales, axis=axis),
        const(RANDOM.integers(-(10**7), 10**7, channels), scale=scales * 1e-4),
    ]


POSITIVE = Operand(np.int16(np.geomspace(1, 32767, 500)), 1e-4)
STRIDES = {"strideW": 1, "strideH": 2}
POOL = {"kind": "Pool2D", "filterWidth": 2, "filterHeight": 3, **STRIDES}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "inputs", "scale", "options", "steps"),
    [
        (
            "CONV_2D",
            [shorts(1, 6, 6, 5), *short_layer((8, 3, 3, 5), 8)],
            1e-4,
            {"kind": "Conv2D", **STRIDES},
            0,
        ),
        (
            "CONV_2D",
            [shorts(1, 4, 4, 200), *short_layer((8, 3, 3, 200), 8)],
            1e-3,
            {"kind": "Conv2D", **STRIDES},
            0,
        ),
        (
            "DEPTHWISE_CONV_2D",
            [shorts(1, 6, 6, 8), *short_layer((1, 3, 3, 8), 8, 3)],
            1e-4,
            {"kind": "DepthwiseConv2D", "depthMultiplier": 1, **STRIDES},
            0,
        ),
        (
            "FULLY_CONNECTED",
            [shorts(3, 2000), *short_layer((9, 2000), 9)],
            1e-3,
            {"kind": "FullyConnected"},
            1,
        ),
        (
            "ADD",
            [shorts(50), shorts(50, scale=3e-4)],
            3e-4,
            {"kind": "Add", "potScaleInt16": False},
            0,
        ),
        (
            "SUB",
            [shorts(50), shorts(50, scale=3e-4)],
            3e-4,
            {"kind": "Sub", "potScaleInt16": False},
            0,
        ),
        ("MUL", [shorts(50), shorts(50)], 2e-4, {"kind": "Mul"}, 0),
        ("RELU", [shorts(50)], 2e-4, {}, 0),
        ("LEAKY_RELU", [shorts(50)], 2e-4, {"kind": "LeakyRelu", "alpha": 0.2}, 0),
        ("QUANTIZE", [shorts(50)], 3e-4, {}, 0),
        ("MAX_POOL_2D", [shorts(1, 6, 6, 4)], 1e-4, POOL, 0),
        ("AVERAGE_POOL_2D", [shorts(1, 6, 6, 4)], 1e-4, POOL, 0),
        ("MEAN", [shorts(2, 30), const([1])], 1e-4, {"kind": "Reducer"}, 1),
        ("LOGISTIC", [shorts(500)], 2**-15, {}, 1),
        ("TANH", [shorts(500)], 2**-15, {}, 2),
        ("SOFTMAX", [shorts(5, 20)], 2**-15, {"kind": "Softmax", "beta": 1.0}, 0),
        ("EXP", [shorts(500)], 1e-3, {}, 0),
        ("LOG", [POSITIVE], 3e-4, {}, 0),
        ("RSQRT", [POSITIVE], 3e-3, {}, 0),
        (
            "RESIZE_BILINEAR",
            [shorts(1, 3, 4, 2), const([7, 5])],
            1e-4,
            {"kind": "ResizeBilinear"},
            0,
        ),
    ],
)
def test_int16_activations(name, inputs, scale, options, steps):
    writer = Writer()
    writer.op(name, inputs, Operand(np.int16, scale), **options)
    (got,), (want,) = run(writer), reference("m.tflite", writer.feeds)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert len(np.unique(want)) > 1
    assert np.abs(got.astype(int) - want).max() <= steps


@pytest.mark.parametrize(("padding", "size"), [(1, 2), (1, 3), (2, 3)])
def test_mediapipe_transposed_convolution(padding, size):
    x, weights, bias = floats(1, 4, 5, 3), floats(6, size, size, 3), floats(6)
    shape = [1, 8, 10, 6] if padding == 1 else [1, 9, 11, 6]
    writer = Writer()
    options = {"padding": padding - 1, "strideW": 2, "strideH": 2}
    writer.op(
        "TRANSPOSE_CONV",
        [const(shape), const(weights), x, const(bias)],
        F,
        "TransposeConv",
        **options,
    )
    writer.model.operatorCodes[0].version = 3
    want = reference(writer.save(), writer.feeds)
    writer = Writer()
    options = struct.pack("<3i", padding, 2, 2)
    writer.custom("Convolution2DTransposeBias", [x, const(weights), const(bias)], F, options)
    assert_close(run(writer), want)


def test_mediapipe_unpooling_puts_each_maximum_back():
    x, options = floats(1, 4, 6, 5), struct.pack("<10i", 1, 3, 2, 3, 2, 0, 0, 0, 0, 0)
    writer = Writer()
    writer.custom(
        "MaxUnpooling2D", writer.custom("MaxPoolingWithArgmax2D", [x], [F, F], options), F, options
    )
    peaks = x.reshape(1, 2, 2, 2, 3, 5).max((2, 4)).repeat(2, 1).repeat(3, 2)
    assert_close(run(writer), [np.where(x == peaks, x, F(0))])


def test_mediapipe_crops_around_landmarks():
    # A rectangle of 10 by 5 that is turned by the angle of a 3-4-5 triangle.
    along, across, corner = F([0.8, 0.6]), F([-0.6, 0.8]), F([6, 3])
    points = [corner + along * a + across * b for a, b in [(0, 0), (10, 0), (10, 5), (4, 1)]]
    options = {"subset_idxs": [0, 1, 2, 3], "left_rotation_idx": 0, "right_rotation_idx": 1}
    options |= {"scale_x": 1.0, "scale_y": 1.0, "output_width": 20, "output_height": 5}
    packed = flexbuffers.Builder()
    with packed.Map():
        packed.TypedVectorFromElements("subset_idxs", options.pop("subset_idxs"))
        for key, value in options.items():
            packed.Key(key)
            packed.Add(value)
    writer = Writer()
    landmarks = np.pad(points, [(0, 0), (0, 1)])[None]
    matrix = writer.custom("Landmarks2TransformMatrix", [landmarks], F, packed.Finish())
    moved = writer.custom("TransformLandmarks", [F([[[0, 0, 7], [20, 5, 8]]]), matrix], F, b"")
    # Each pixel of the image holds the place of its centre.
    image = np.stack(np.meshgrid(np.arange(20), np.arange(20)), -1)[None].astype(F) + 0.5
    crop = writer.custom("TransformTensorBilinear", [image, matrix], F, b"")
    writer.graph.tensors[writer.index(crop)].shape = [1, 5, 20, 2]
    again = writer.custom("Resampler", [image, crop], F, b"")
    writer.graph.outputs = [writer.index(one) for one in (moved, crop, again)]
    columns, rows = np.meshgrid(np.arange(20) + 0.5, np.arange(5) + 0.5)
    places = F(corner + columns[..., None] / 2 * along + rows[..., None] * across)[None]
    assert_close(run(writer), [F([[[*points[0], 7], [*points[2], 8]]]), places, places + 0.5])


def test_random_numbers():
    writer = Writer()
    writer.op("RANDOM_STANDARD_NORMAL", [const([200, 100])], F, "Random", seed=3, seed2=4)
    (numbers,) = run(writer)
    assert (numbers.shape, round(numbers.mean(), 1), round(numbers.std(), 1)) == ((200, 100), 0, 1)
