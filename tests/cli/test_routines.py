"""Selection, sorting, scattering, suppression and Fourier transforms."""

from itertools import product

import hone
import numpy as np
import pytest
from conftest import assert_close, floats, reference, run_package, save_model
from conftest import hone as command
from firmware import needs_board, run_archive
from onnx.helper import make_node
from text_models import assert_follows, ints, model_of, one_node

RANDOM = np.random.default_rng(0)


def run(model, feeds):
    return hone.compile(hone.load(model)).run(feeds)


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["f", "d", "int8", "int32", "uint32", "int64", "uint64"])
def test_top_k_is_a_stable_sort(dtype):
    """One model has all the cases, since compiling the routine is most of a build."""
    cases = product([(1, 200), (5, 5), (40, 900), (70, 2000), (300, 300)], [0, 1])
    nodes, feeds, counts, want = [], {}, {}, []
    for i, ((k, length), largest) in enumerate(cases):
        rows = [floats(length) * 40, np.sort(floats(length) * 40), np.round(floats(length))]
        x = np.array(rows, dtype) if len(dtype) == 1 else np.int64(np.round(rows)).astype(dtype)
        ranks = np.array([np.unique(row, return_inverse=True)[1] for row in x])
        positions = np.argsort(-ranks if largest else ranks, kind="stable")[:, :k]
        want += [np.take_along_axis(x, positions, 1).T, positions.T]
        feeds[f"x{i}"], counts[f"k{i}"] = x.T.copy(), ints(k)
        operands, results = [f"x{i}", f"k{i}"], [f"y{i}", f"at{i}"]
        nodes.append(make_node("TopK", operands, results, axis=0, largest=largest))
    outputs = [name for node in nodes for name in node.output]
    assert_close(run(save_model("m.onnx", nodes, feeds, counts, outputs), feeds), want, tolerance=0)


@pytest.mark.parametrize("length", [6, 400])
def test_top_k_ranks_nan_above_all_and_ties_the_zeros(length):
    x = np.full(length, -1, "f")
    x[-5:] = [-0.0, np.inf, 0.0, np.nan, -np.inf]
    assert list(run(*one_node("TopK", [x, ints(4)], 2))[1] - length) == [-2, -4, -5, -3]
    assert run(*one_node("TopK", [x, ints(1)], 2, largest=0))[1] == length - 1


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 1}])
def test_unique(is_sorted, axis):
    x = RANDOM.integers(-1, 2, (2, 70, 2))
    model, feeds = one_node("Unique", [x], 4, sorted=is_sorted, **axis)
    assert_follows(model, feeds, {"x0": x * 0}, {"x0": RANDOM.integers(-(2**62), 2**62, x.shape)})


@pytest.mark.sweep
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
@pytest.mark.parametrize("dtype", ["f", "d", "int32", "int64", "uint8"])
def test_scatters_combine_in_order(reduction, dtype):
    def values(*shape):
        return RANDOM.integers(1, 4, shape).astype(dtype)

    along = [values(5, 7, 3), RANDOM.integers(-7, 7, (4, 9, 2)), values(4, 9, 2)]
    assert_follows(*one_node("ScatterElements", along, fed=3, axis=1, reduction=reduction))
    rows = [values(5, 7, 19), RANDOM.integers(-5, 5, (3, 8, 2)), values(3, 8, 19)]
    assert_follows(*one_node("ScatterND", rows, fed=3, reduction=reduction))


def test_routines_take_ranges():
    text = """g (float[n, 4] x, int64[m, 1] at, float[m, 4] rows) => (y, order) {
      sums = ScatterND<reduction = "add">(x, at, rows)
      y, order = TopK<axis = 0>(sums, two)
    }"""
    runs = [
        {"x": floats(n, 4), "at": RANDOM.integers(0, n, (m, 1)), "rows": floats(m, 4, seed=1)}
        for n, m in [(2, 0), (90, 200), (7, 1)]
    ]
    assert_follows(model_of(text, two=ints(2)), *runs, dims={"n": (2, 90), "m": (0, 200)})


@pytest.mark.sweep
@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(
    ("most", "overlap", "score"),
    [(9, 0.3, 0.5), (2**62, 0.7, 0), (3, 0, 2), (2, 0.3, 0.1), (8, 0, 0)],
)
def test_suppression(centred, most, overlap, score):
    boxes, scores = RANDOM.random((2, 600, 4), "f"), RANDOM.random((2, 3, 600), "f")
    limits = [ints(most), np.float32([overlap]), np.float32([score])]
    for fed in (2, 5):
        inputs = [boxes, scores, *limits]
        assert_follows(*one_node("NonMaxSuppression", inputs, fed=fed, center_point_box=centred))


@pytest.mark.sweep
@pytest.mark.parametrize("length", [1, 2, 8, 12, 35, 37, 400, 512, 2 * 1009])
def test_fourier_transforms_of_any_length(length):
    def pairs(z):
        return np.stack([z.real, z.imag], -1).astype("f")

    x = floats(2, length, 3, 2)
    z, bins = x[..., 0] + 1j * x[..., 1], length // 2 + 1
    cases = [
        (x, {}, pairs(np.fft.fft(z, axis=1))),
        (x, {"inverse": 1}, pairs(np.fft.ifft(z, axis=1))),
        (x[..., :1].copy(), {"onesided": 1}, pairs(np.fft.rfft(z.real, axis=1))),
        (
            x[:, :bins].copy(),
            {"onesided": 1, "inverse": 1},
            np.fft.irfft(z[:, :bins], length, axis=1)[..., None].astype("f"),
        ),
    ]
    for signal, attributes, want in cases:
        model = one_node("DFT", [signal, np.int64(length), np.int64(1)], **attributes)
        assert_close(run(*model), [want], tolerance=1e-6)


@pytest.mark.parametrize("hop", [3, 160, 500])
def test_short_time_transform_of_any_length(hop):
    text = "g (float[2, n, 1] x) => (y) { w = HannWindow(size) y = STFT(x, hop, w) }"
    model = model_of(text, size=np.int64(400), hop=np.int64(hop))
    assert_follows(
        model, *({"x": floats(2, n, 1)} for n in (400, 559, 1500)), dims={"n": (400, 1500)}
    )


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("window", [[331], [1000], [3, 130]])
def test_a_long_pool_in_many_passes(operator, window):
    x = floats(1, 3, *(extent * 2 + 5 for extent in window))
    assert_follows(*one_node(operator, [x], kernel_shape=window))


def spectrum_peaks():
    text = """g (float[1, 48, 1] x, int64[3, 1] at) => (y) {
      spectrum = DFT(x)
      power = ReduceSumSquare<keepdims = 0>(spectrum, axes)
      peaks, places = TopK(power, three)
      y = ScatterND<reduction = "add">(power, at, peaks)
    }"""
    feeds = {"x": floats(1, 48, 1), "at": ints([5], [9], [5])}
    return model_of(text, axes=ints(0, 2), three=ints(3)), feeds


@pytest.mark.parametrize(
    "on_board", [False, pytest.param(True, marks=[needs_board, pytest.mark.slow])]
)
def test_routines_run_in_firmware(on_board):
    model, feeds = spectrum_peaks()
    command("compile", model, "--target", "c", "--runtime", "crt", "--executor", "aot", "-f", "mlf")
    assert_close(run_archive("module.tar", feeds, on_board=on_board), reference(model, feeds))


def test_an_error_budget_is_measured_through_a_routine():
    text = "g (float[40, 256] x) => (y, at) { p = MatMul(x, w) y, at = TopK(p, three) }"
    model, feeds = model_of(text, w=floats(256, 256), three=ints(3)), {"x": floats(40, 256)}
    np.savez("sample.npz", **feeds)
    budget = [model, "--max-error", "1e-3"]
    command("tune", *budget, "--sample-inputs", "sample.npz", "--trials", 12, "-o", "t.db")
    command("compile", *budget, "--tuning-records", "t.db")
    assert_close(run_package("module.tar", feeds)[:1], reference(model, feeds)[:1], tolerance=3e-3)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
def test_regions_are_sampled_also_beyond_the_image(mode, ratio):
    regions = np.float32([[0, 0, 20, 16], [3.3, 2, 9, 15.5], [-6, -5, 30, 9], [4, 4, 4.2, 4.1]])
    inputs = [floats(2, 5, 9, 11), regions, ints(1, 0, 0, 1)]
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": ratio}
    assert_follows(*one_node("RoiAlign", inputs, fed=3, mode=mode, **options))
