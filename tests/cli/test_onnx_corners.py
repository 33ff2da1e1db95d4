"""Corners of ONNX's operators, where a plausible reading gives wrong values."""

import json
from pathlib import Path

import hone as api
import numpy as np
import onnx
import pytest
from conftest import (
    assert_close,
    assert_matches_reference,
    error_of,
    floats,
    hone,
    reference,
    run_package,
    save_model,
)
from onnx.helper import make_node
from text_models import assert_follows, ints, model_of, one_node


def run(model, inputs, *flags):
    hone("compile", model, *flags)
    return run_package("module.tar", inputs)


def attend(q, k, v, visible):
    """In float64. A query that sees no key gives zeros."""
    terms = np.exp(q.astype(float) @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) * visible
    weights = terms / np.maximum(terms.sum(-1, keepdims=True), 1e-300)
    return [(weights @ v).astype(np.float32), weights.astype(np.float32)]


def test_causal_queries_are_the_last_valid_keys_of_a_static_cache():
    q, k, v = floats(3, 2, 2, 4), floats(3, 2, 6, 4), floats(3, 2, 6, 4, seed=1)
    inputs = {"q": q, "k": k, "v": v, "n": np.array([6, 3, 1])}
    node = make_node("Attention", ["q", "k", "v", "", "", "", "n"], "y", is_causal=1)
    last_visible = inputs["n"].reshape(3, 1, 1, 1) - 2 + np.arange(2).reshape(2, 1)
    want = attend(q, k, v, np.arange(6) <= last_visible)
    assert_close(run(save_model("m.onnx", [node], inputs, opset=24), inputs), want[:1])


@pytest.mark.parametrize("is_bool", [True, False])
def test_a_query_that_sees_no_key_gives_zeros(is_bool):
    q, k, v = (floats(1, 2, 3, 4, seed=seed) for seed in range(3))
    shown = np.array([[0, 1, 1], [1, 1, 1], [0, 0, 0]], bool)
    mask = shown if is_bool else np.where(shown, 0, -np.inf).astype(np.float32)
    inputs = {"q": q, "k": k, "v": v, "m": mask}
    node = make_node("Attention", "qkvm", ["y", "", "", "w"], is_causal=1, qk_matmul_output_mode=3)
    model = save_model("m.onnx", [node], inputs, outputs="yw", opset=23)
    assert_close(run(model, inputs), attend(q, k, v, np.tril(shown)))


@pytest.mark.parametrize("stage", range(4))
def test_each_stage_of_capped_attention(stage):
    inputs = {name: floats(1, 2, 3, 4, seed=seed) for seed, name in enumerate("qkv")}
    inputs["m"] = floats(3, 3)
    outputs = ["y", "", "", "w"]
    node = make_node("Attention", "qkvm", outputs, softcap=0.5, qk_matmul_output_mode=stage)
    assert_matches_reference(save_model("m.onnx", [node], inputs, outputs="yw", opset=23), inputs)


@pytest.mark.parametrize("rounding", ["round_prefer_ceil", "round_prefer_floor"])
@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric"])
def test_ties_of_nearest_resizing(transform, rounding):
    pairs = [(20, 6), (14, 6), (7, 22), (26, 12), (39, 18), (30, 28), (11, 26), (34, 20)]
    inputs = {f"x{i}": np.arange(a, dtype=np.float32)[None] for i, (a, _) in enumerate(pairs)}
    sizes = {f"s{i}": np.array([1, b]) for i, (_, b) in enumerate(pairs)}
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": transform}
    outputs = [f"y{i}" for i in range(len(pairs))]
    nodes = [
        make_node("Resize", [x, "", "", size], [y], **attributes)
        for x, size, y in zip(inputs, sizes, outputs, strict=True)
    ]
    assert_matches_reference(save_model("m.onnx", nodes, inputs, sizes, outputs), inputs)


@pytest.mark.parametrize("limits", [{}, {"min": 0.0}, {"max": 2.0}])
def test_an_old_clip_has_finite_default_limits(limits):
    inputs = {"x": np.float32([np.inf, -np.inf, 1])}
    model = save_model("m.onnx", [make_node("Clip", "x", "y", **limits)], inputs, opset=9)
    assert_close(run(model, inputs), reference(model, inputs), tolerance=0)


def test_batch_norm_of_a_vector():
    constants = {name: np.float32([x]) for name, x in zip("sbmv", [2, 1, 0.5, 4], strict=True)}
    node, inputs = make_node("BatchNormalization", "xsbmv", "y"), {"x": floats(5)}
    assert_matches_reference(save_model("m.onnx", [node], inputs, constants), inputs)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(12))
def test_a_transposed_convolution_keeps_an_infinity_to_itself(seed):
    random = np.random.default_rng(seed)
    rank, groups = random.integers(1, 3, 2).tolist()
    size, strides, dilations = random.integers(1, 5, (3, rank)).tolist()
    x = floats(2, 2 * groups, *[7] * rank)
    x[(0, 0, *[3] * rank)] = np.inf
    attributes = {
        "strides": strides,
        "dilations": dilations,
        "pads": random.integers(0, 4, 2 * rank).tolist(),
        "output_padding": [int(random.integers(stride)) for stride in strides],
        "group": groups,
    }
    node = make_node("ConvTranspose", "xwb", "y", **attributes)
    constants = {"w": floats(2 * groups, 3, *size), "b": floats(3 * groups)}
    assert_matches_reference(save_model("m.onnx", [node], {"x": x}, constants), {"x": x})


def test_a_grid_outside_the_image_reads_no_infinity_from_its_edge():
    inputs = {"x": np.full((1, 1, 2, 2), np.inf, np.float32), "g": np.float32([[[[3, -3]]]])}
    model = save_model("m.onnx", [make_node("GridSample", "xg", "y")], inputs)
    assert run(model, inputs)[0].item() == 0


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((1, 700, 1001, 3), [0, 1, 2, 3]), ((1, 700, 1001, 3), [1, 2]), ((100003, 20), [0])],
)
def test_a_long_mean_does_not_drift(shape, axes, target):
    x = np.full(shape, 0.1, np.float32)
    x.flat[::1001] = 3
    model = save_model("m.onnx", [make_node("ReduceMean", "xa", "y")], {"x": x}, {"a": axes})
    want = x.mean(tuple(axes), np.float64, keepdims=True).astype(np.float32)
    assert_close(run(model, {"x": x}, "--target", target), [want], tolerance=5e-6)


def test_a_long_product_does_not_drift():
    inputs = {"a": np.full((3, 300007), 0.1, np.float32), "b": np.ones((300007, 19), np.float32)}
    model = save_model("m.onnx", [make_node("MatMul", "ab", "y")], inputs)
    assert_close(run(model, inputs), [np.full((3, 19), 30000.7, np.float32)], tolerance=2e-5)


def with_mask(name, symbols=("new", "past")):
    shapes = {"t": [1, symbols[0]], "c": [1, symbols[1]], "m": [1, name]}
    return save_model("m.onnx", [make_node("Relu", "m", "y")], shapes)


def extent_of_mask(model, shapes):
    hone("compile", model, "--input-shapes", shapes, "--report", "report.json")
    (task,) = json.loads(Path("report.json").read_text())["tasks"]
    return task["flops"]


@pytest.mark.parametrize(
    ("name", "extent"),
    [("past + new", 7), ("past+1", 6), ("2*(past - new) + 1", 7), ("(past*new)//3", 3)],
)
def test_a_dimension_follows_from_its_parts(name, extent):
    model = with_mask(name)
    assert extent_of_mask(model, "t:[1,2] c:[1,5]") == extent
    assert extent_of_mask(model, f"t:[1,2] c:[1,5] m:[1,{extent}]") == extent
    message = error_of("compile", model, "--input-shapes", "t:[1,2] c:[1,5] m:[1,1]")
    assert f"is {extent} by its parts, not 1" in message


@pytest.mark.parametrize("name", ["past / new", "past + other", "past +", "new - past", "(" * 5000])
def test_any_other_name_is_a_symbol_of_its_own(name):
    model = with_mask(name)
    assert "nothing fixes" in error_of("compile", model, "--input-shapes", "t:[1,2] c:[1,5]")
    assert extent_of_mask(model, "t:[1,2] c:[1,5] m:[1,9]") == 9


def test_the_suggested_flag_leaves_a_formula_to_follow():
    assert '--input-shapes "t:[1,1] c:[1,1]"' in error_of("compile", with_mask("past + new"))


def test_the_mask_of_a_decoder_from_optimum_covers_all_new_tokens():
    model = with_mask("past_sequence_length + 1", ("sequence_length", "past_sequence_length"))
    assert extent_of_mask(model, "t:[1,2] c:[1,5]") == 7


@pytest.mark.parametrize(
    "bounds", [(2**60 + 1, 2**60 + 8, 3), (2**62, -(2**62) - 1, -(2**61)), (5, 5, 1)]
)
@pytest.mark.parametrize("fed", [0, 3])
def test_a_range_of_large_integers(bounds, fed):
    model, feeds = one_node("Range", np.int64(bounds), fed=fed)
    module = api.compile(api.load(model, max_extent=8))
    assert_close(module.run(feeds), [ints(*range(*bounds))])


def test_the_mean_of_large_integers():
    x = ints([2**62, 2**62 + 2, 2**62 + 7], [-7, 1, 1])
    model, feeds = one_node("ReduceMean", [x, ints(1)])
    assert_close(api.compile(api.load(model)).run(feeds), [ints([2**62 + 3], [-1])])


@pytest.mark.parametrize("trips", [1, 2, 3])
def test_two_sequences_may_change_places(trips):
    text = """g (float[2] x) => (y, z) {
      empty = SequenceEmpty()
      first, second = Loop(trips, "", empty, empty) <body = trip (
          int64 i, bool on, seq(float[2]) a, seq(float[2]) b) => (on, more_b, more_a) {
        real = Cast<to = 1>(i)
        up = Add(x, real)
        down = Neg(up)
        more_a = SequenceInsert(a, up)
        more_b = SequenceInsert(b, down)
      }>
      y = ConcatFromSequence<axis = 0>(first)
      z = ConcatFromSequence<axis = 0>(second)
    }"""
    assert_follows(model_of(text, trips=np.int64(trips)), {"x": floats(2)})


def test_unpooling_to_the_shape_that_was_pooled():
    text = """g (float[1, 2, 5, 7] x) => (y) {
      most, where = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
      shape = Shape(x)
      y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(most, where, shape)
    }"""
    assert_follows(model_of(text), {"x": floats(1, 2, 5, 7)})


@pytest.mark.parametrize(
    "kind", ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
)
def test_weights_of_narrow_floats(kind):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    stored = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    model = model_of("g (float x) => (y) { real = Cast<to = 1>(w)  y = Mul(real, x) }", w=stored)
    (got,) = api.compile(api.load(model)).run({"x": np.float32(1)})
    np.testing.assert_array_equal(got, stored.astype(np.float32))


def test_a_label_is_looked_up():
    text = "g (int64[3, 1] best) => (y) { y = ai.onnx.ml.ArrayFeatureExtractor(labels, best) }"
    model = onnx.load(model_of(text, labels=ints(10, 20, 30, 40)))
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    onnx.save(model, "m.onnx")
    assert_follows("m.onnx", {"best": ints([3], [0], [3])})
