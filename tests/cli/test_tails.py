"""A kernel along an axis that varies has the right tail for every length."""

import hone
import pytest
from conftest import assert_close, floats, reference
from text_models import model_of


@pytest.mark.parametrize("longest", [5, 13, 64])
@pytest.mark.parametrize("columns", [8, 16, 32, 64])
def test_every_length_is_covered_once(longest, columns):
    # The residual is updated in place, so a row that is computed twice would show.
    text = f"""g (float[n, {columns}] x) => (y) {{
      a = Softmax(x)  b = MatMul(x, w)  c = Add(a, b)  y = Softmax(c)
    }}"""
    model = model_of(text, w=floats(columns, columns))
    module = hone.compile(hone.load(model, dims={"n": (1, longest)}))
    for length in range(1, longest + 1):
        feed = {"x": floats(length, columns)}
        assert_close(module.run(feed), reference(model, feed))


def assert_right_at_every_length(model, longest, feed_for):
    module = hone.compile(hone.load(model, dims={"n": (1, longest)}))
    for length in range(1, longest + 1):
        feed = feed_for(length)
        assert_close(module.run(feed), reference(model, feed))


def test_attention_has_tails_of_rows_and_of_columns():
    text = """g (float[3, n, 32] q, float[3, n, 32] k, float[3, n, 32] v, float[n] mask) => (y) {
      t = Transpose<perm=[0, 2, 1]>(k)  s = MatMul(q, t)  m = Add(s, mask)
      p = Softmax(m)  y = MatMul(p, v)
    }"""
    assert_right_at_every_length(
        model_of(text),
        170,
        lambda n: {name: floats(3, n, 32) for name in "qkv"} | {"mask": floats(n)},
    )


@pytest.mark.parametrize(
    ("taps", "dilation", "channels"), [(3, 1, 32), (7, 3, 32), (7, 12, 32), (5, 2, 64)]
)
def test_a_signal_is_padded_at_both_ends_and_nowhere_between(taps, dilation, channels):
    pad = taps // 2 * dilation
    text = f"""g (float[1, {channels}, n] x) => (y) {{
      a = Conv<pads=[{pad}, {pad}], dilations=[{dilation}]>(x, w)  b = Erf(a)  y = Add(b, x)
    }}"""
    model = model_of(text, w=floats(channels, channels, taps) / 8)
    assert_right_at_every_length(model, 200, lambda n: {"x": floats(1, channels, n)})
