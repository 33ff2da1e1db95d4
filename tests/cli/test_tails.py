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
