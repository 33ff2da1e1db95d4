"""A session settles on a few builds, whatever shapes come."""

import re
from pathlib import Path

import hone
import numpy as np
import onnx
import pytest
from conftest import floats, save_model
from sessions import assert_runs_alike, cached, dense_model, stalls
from text_models import ints, model_of


def stalls_at(model, shapes, **settings):
    feeds = [{"x": floats(*shape)} for shape in shapes]
    return stalls(hone.InferenceSession(model, **settings), model, feeds)


def test_only_a_shape_outside_the_ranges_waits():
    shapes = [(1, 7, 16), (1, 300, 16), (3, 2, 16), (64, 512, 16), (1, 600, 16), (9, 2000, 16)]
    assert stalls_at(dense_model(), shapes) == [1, 0, 0, 0, 1, 0]
    assert stalls_at(dense_model(), shapes[::-1]) == [0] * 6


def test_given_ranges_hold_until_a_shape_leaves_them():
    shapes = [(2, 4, 16), (2, 3000, 16), (3, 4, 16)]
    assert stalls_at(dense_model(), shapes, dims={"batch": 2, "length": (4, 3000)}) == [1, 0, 1]
    with pytest.raises(hone.Error, match="no input has an open dimension 'lenght'"):
        hone.InferenceSession(dense_model(), dims={"lenght": 4})


def test_images_may_grow_and_shrink():
    model = model_of("g (float[n, 2, h, w] x) => (y) { y = Conv(x, k) }", k=floats(4, 2, 3, 3))
    shapes = [(1, 2, 64, 96), (1, 2, 400, 33), (1, 2, 8, 8), (1, 2, 20, 20), (3, 2, 64, 64)]
    assert stalls_at(model, shapes) == [1, 0, 1, 0, 1]


def test_a_named_head_size_is_no_image():
    model = model_of("g (float[batch, heads, length, size] x) => (y) { y = Softmax(x) }")
    assert stalls_at(model, [(1, 2, n, 64) for n in (40, 41, 200, 3)]) == [1, 0, 0, 0]


def test_a_model_that_refuses_ranges_gets_a_build_for_each_shape():
    model = model_of("g (float[batch, n, 1] x) => (y) { y = DFT(x) }")
    shapes = [(1, 8, 1), (1, 12, 1), (5, 8, 1), (2, 12, 1)]
    assert stalls_at(model, shapes) == [1, 1, 0, 0]


def test_a_model_that_refuses_short_inputs_gets_room_above():
    text = "g (float[n] x) => (y) { head = Slice(x, zero, four)  y = Mul(head, w) }"
    model = model_of(text, zero=ints(0), four=ints(4), w=floats(4))
    assert stalls_at(model, [(8,), (9,), (500,)]) == [1, 0, 0]


def feeds_of(pairs):
    return [{"a": floats(n), "b": floats(m)} for n, m in pairs]


def test_an_axis_that_broadcasts_stays_fixed_alone():
    model = model_of("g (float[n] a, float[m] b) => (y) { y = Add(a, b) }")
    session = hone.InferenceSession(model)
    assert stalls(session, model, feeds_of([(3, 3), (3, 1), (5, 5), (9, 1)])) == [1, 1, 0, 0]
    with pytest.raises(hone.Error, match="Add"):
        session.run(None, {"a": floats(3), "b": floats(2)})


def test_a_shape_that_a_branch_refuses_is_tried_fixed():
    model = model_of(
        """g (float[n] x, bool c) => (y) { y = If(c) <
      then_branch = t () => (a) { a = Mul(x, w) }, else_branch = e () => (b) { b = Neg(x) }> }""",
        w=floats(4),
    )
    session = hone.InferenceSession(model)
    for length, taken in [(7, False), (4, True), (1, True)]:
        assert_runs_alike(session, model, {"x": floats(length), "c": np.array(taken)})


def test_axes_of_one_name_may_be_unrelated():
    model = model_of("g (float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }")
    feeds = feeds_of([(2, 2), (2, 3), (7, 4), (5, 5)])
    assert stalls(hone.InferenceSession(model), model, feeds) == [1, 1, 0, 0]


@pytest.mark.parametrize("name", ["?", "2*h", "batch-size"])
def test_an_odd_name_is_a_dimension_like_any(name):
    model = save_model(
        "m.onnx", [onnx.helper.make_node("Neg", ["x"], ["y"])], {"x": [2, name, "?"]}
    )
    assert stalls_at(model, [(2, 4, 3), (2, 10, 9), (2, 6, 6)]) == [1, 0, 0]


def test_a_formula_holds_until_a_run_refutes_it():
    nodes = [onnx.helper.make_node("Concat", ["a", "b"], ["y"], axis=0)]
    model = save_model("m.onnx", nodes, {"a": ["n"], "b": ["n + 1"]})
    feeds = feeds_of([(2, 3), (6, 7), (2, 9), (4, 2)])
    assert stalls(hone.InferenceSession(model), model, feeds) == [1, 0, 1, 0]


def test_a_rank_may_be_open():
    model = model_of("g (float[] x) => (y) { y = Relu(x) }")
    assert stalls_at(model, [(2, 3), (5, 7), (4,), (), (9,)]) == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("capacity", [32, None])
def test_a_decoder_settles_whether_its_cache_grows_or_not(capacity):
    text = """g (float[1, 1, 32] q, float[1, 1, 16] k, float[1, 1, past, 16] cache,
                 int64[1, total] mask, int32[1] last) => (y, keys, values) {
      shape = Shape(mask)
      length = Gather(shape, one)
      total = Cast<to = 6>(length)
      y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        q, k, k, cache, cache, last, total)
    }"""
    model = model_of(text, one=np.int64(1))

    def step(total):
        cache = floats(1, 1, capacity or total - 1, 16)
        cache[:, :, total - 1 :] = 0
        arrays = {"q": floats(1, 1, 32), "k": floats(1, 1, 16), "cache": cache}
        return arrays | {"mask": np.ones((1, total), np.int64), "last": np.int32([total - 1])}

    assert stalls(hone.InferenceSession(model), model, map(step, (3, 4, 9))) == [1, 0, 0]


def memory(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


SCORES = """g (float[batch, n, 4] x) => (y) {
  columns = Transpose<perm = [0, 2, 1]>(x)
  scores = MatMul(x, columns)
  back = Transpose<perm = [0, 2, 1]>(scores)
  both = Max(scores, back)
  y = ReduceMax<axes = [1, 2]>(both)
}"""


def test_an_oversized_request_reserves_little_and_leaves_nothing():
    model = model_of(SCORES, opset=17)
    session, small = hone.InferenceSession(model), {"x": floats(40, 8, 4)}
    session.run(None, small)
    session.wait()
    builds, reserved = cached("*/*.build"), memory("VmSize")
    session.run(None, {"x": floats(1, 6000, 4)})
    assert memory("VmSize") - reserved < 4e9
    assert stalls(session, model, [small] * 3) == [0] * 3
    session.wait()
    assert len(cached("*/*.build")) == len(builds) + 1


def test_a_module_gives_back_the_memory_of_an_oversized_run():
    module = hone.compile(hone.load(model_of(SCORES, opset=17), dims={"batch": 1, "n": (1, 8000)}))
    module.run({"x": floats(1, 8, 4)})
    before = memory("RssAnon")
    module.run({"x": floats(1, 8000, 4)})
    assert memory("VmHWM") - before > 200e6
    assert memory("RssAnon") - before < 30e6


def test_a_bound_on_data_grows_only_for_a_run_that_it_serves():
    text = "g (int64 n, int64[1] at) => (y, z) { y = Range(zero, n, one)  z = Gather(table, at) }"
    model = model_of(text, zero=np.int64(0), one=np.int64(1), table=floats(4))
    session = hone.InferenceSession(model)
    with pytest.raises(hone.Error, match="above its bound"):
        session.run(None, {"n": np.array(10**9), "at": np.array([1])})
    with pytest.raises(hone.Error, match="out of range"):
        session.run(None, {"n": np.array(1), "at": np.array([4])})
    feeds = [{"n": np.array(n), "at": np.array([1])} for n in (5, 10_000, 7)]
    assert stalls(session, model, feeds) == [0, 0, 0]


def test_short_attention_keeps_its_tiles(caplog):
    text = """g (float[batch, n, 384] x, float[batch, 1, 1, n] mask) => (y) {
      heads = Reshape(x, split)
      rows = Transpose<perm = [0, 2, 1, 3]>(heads)
      columns = Transpose<perm = [0, 2, 3, 1]>(heads)
      scores = MatMul(rows, columns)
      scaled = Div(scores, root)
      masked = Add(scaled, mask)
      weights = Softmax(masked)
      y = MatMul(weights, rows)
    }"""
    model = model_of(text, split=np.array([0, 0, 12, 32]), root=np.float32(32**0.5))
    feed = {"x": floats(1, 7, 384), "mask": floats(1, 1, 1, 7)}
    assert_runs_alike(hone.InferenceSession(model), model, feed)
    assert "plain, slow loops" not in caplog.text
