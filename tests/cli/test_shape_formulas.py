"""Extents that a model computes from shapes alone need no bound from the user."""

import hone
import numpy as np
import pytest
from conftest import assert_close, floats, reference
from firmware import unpack
from text_models import assert_follows, ints, model_of

F = np.float32
LENGTHS = range(3, 71)

# Each computes the list `size` from the list `n`, or from its float `real`.
SIZES = {
    "ceiling": "a = Div(real, f32)  b = Ceil(a)  c = Mul(b, f32)  size = Cast<to = 7>(c)",
    "floor": "a = Div(real, f3)  b = Floor(a)  c = Mul(b, f3)  size = Cast<to = 7>(c)",
    "whole frames": "a = Mod(n, i16)  size = Sub(n, a)",
    "the rest of a window": "a = Mod(n, i16)  b = Sub(i16, a)  size = Mod(b, i16)",
    "a share": "a = Mul(real, tenths)  size = Cast<to = 7>(a)",
    "a root": "a = Sqrt(real)  b = Round(a)  size = Cast<to = 7>(b)",
    "a ratio": "a = Div(f32, real)  b = Ceil(a)  size = Cast<to = 7>(b)",
}
CONSTANTS = {"f32": F([32]), "f3": F([3]), "tenths": F([0.7]), "i16": ints(16), "zero": ints(0)}


def runs():
    return [{"x": floats(length)} for length in LENGTHS]


@pytest.mark.sweep
@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_padding_or_cutting_to_a_computed_size(size):
    text = f"""g (float[N] x) => (y) {{
      n = Shape(x)
      real = Cast<to = 1>(n)
      {size}
      margin = Sub(size, n)
      pads = Concat<axis = 0>(zero, margin)
      y = Pad(x, pads)
    }}"""
    model = model_of(text, **CONSTANTS)
    assert_follows(model, *runs(), dims={"N": (min(LENGTHS), max(LENGTHS))}).save("m.tar")
    longest = max(len(reference(model, feeds)[0]) for feeds in runs())
    (bound,) = unpack("m.tar")["outputs"][0]["shape"]
    assert longest <= bound <= longest + 1


def test_frames_of_a_batch():
    text = """g (float[B, N] x) => (y) {
      n = Shape<start = 1>(x)
      rest = Mod(n, frame)
      end = Sub(n, rest)
      whole = Slice(x, zero, end, one)
      y = Reshape(whole, frames)
    }"""
    model = model_of(text, frame=ints(8), zero=ints(0), one=ints(1), frames=ints(0, -1, 8))
    feeds = [{"x": floats(batch, length)} for batch, length in [(1, 8), (3, 23), (4, 100)]]
    assert_follows(model, *feeds, dims={"B": (1, 4), "N": (8, 100)})


def test_a_position_may_count_from_either_end():
    text = "g (float[N] x) => (y) { n = Shape(x)  start = Sub(n, i16)  y = Slice(x, start, far) }"
    assert_follows(model_of(text, i16=ints(16), far=ints(99)), *runs(), dims={"N": (3, 70)})


def test_the_positions_in_a_piece_of_a_split():
    text = """g (float[M, N] x) => (y) {
      a, b, c = Split<axis = 1, num_outputs = 3>(x)
      whole = Floor(b)
      y = NonZero(whole)
    }"""
    feeds = [{"x": floats(m, n)} for m, n in [(1, 3), (5, 9), (2, 8)]]
    assert_follows(model_of(text), *feeds, dims={"M": (1, 5), "N": (1, 9)})


def test_pads_that_are_fed_may_cut():
    model = model_of("g (float[9] x, int64[2] pads) => (y) { y = Pad(x, pads) }")
    feeds = [{"x": floats(9), "pads": ints(*pads)} for pads in [(-2, 3), (4, -9), (-1, -1)]]
    assert_follows(model, *feeds, max_extent=8)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
def test_nearest_pixels_are_the_same_with_ranges(rounding):
    text = f"""g (float[N] x, float[M] like) => (y) {{
      size = Shape(like)
      y = Resize<nearest_mode = "{rounding}">(x, "", "", size)
    }}"""
    feeds = [{"x": floats(n), "like": floats(m)} for n in range(6, 49, 6) for m in range(1, 49, 2)]
    assert_follows(model_of(text), *feeds, tolerance=0, dims={"N": (1, 48), "M": (1, 48)})


@pytest.mark.parametrize("dims", [{"N": 7}, {"N": (3, 70)}])
def test_a_scale_that_changes_no_extent_changes_nothing(dims):
    text = 'g (float[1, N] x) => (y) { y = Resize<mode = "linear">(x, "", scales) }'
    feeds = [{"x": floats(1, n)} for n in ([7] if dims["N"] == 7 else [7, 9, 10, 33])]
    assert_follows(model_of(text, scales=F([1, 1.1])), *feeds, dims=dims)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "operator", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, "]
)
@pytest.mark.parametrize(("size", "stride", "pad"), [(2, 2, 1), (1, 3, 0), (3, 3, 2)])
def test_ceil_mode_starts_no_window_beyond_the_input(operator, size, stride, pad):
    window = f"kernel_shape = [{size}], strides = [{stride}], pads = [{pad}, {pad}], ceil_mode = 1"
    model = model_of(f"g (float[1, 2, N] x) => (y) {{ y = {operator}{window}>(x) }}")
    assert_follows(model, *({"x": floats(1, 2, n)} for n in range(3, 11)), dims={"N": (3, 10)})


def test_the_mean_of_nothing_is_zero():
    model = model_of("g (float[N, 3] x) => (y) { y = ReduceMean(x, zero) }", zero=ints(0))
    module = hone.compile(hone.load(model, dims={"N": (0, 4)}))
    assert_close(module.run({"x": floats(0, 3)}), [np.zeros((1, 3), F)])
