"""GroupQueryAttention, and padding in attention."""

import hone
import numpy as np
import pytest
from conftest import assert_close, floats, reference
from test_fused_operators import COSINES, SINES
from text_models import assert_follows, ints, model_of, one_node

OPERATOR = "com.microsoft.GroupQueryAttention"
HEADS = {"num_heads": 4, "kv_num_heads": 2}


def grouped_attention(batch, attributes="", more=""):
    text = f"""g (float[{batch}, rows, 64] q, float[{batch}, rows, 32] k,
                  float[{batch}, rows, 32] v,
                  float[{batch}, 2, past, 16] past_k, float[{batch}, 2, past, 16] past_v,
                  int64[{batch}, total] mask) => (y, present_k, present_v) {{
      counts = ReduceSum<keepdims = 0>(mask, axis)
      last = Sub(counts, one)
      lasts = Cast<to = 6>(last)
      shape = Shape(mask)
      length = Gather(shape, one)
      total = Cast<to = 6>(length)
      y, present_k, present_v = com.microsoft.GroupQueryAttention
          <num_heads = 4, kv_num_heads = 2 {attributes}>
          (q, k, v, past_k, past_v, lasts, total {more})
    }}"""
    tables = {"cosines": COSINES, "sines": SINES, "sinks": floats(4)}
    return model_of(text, axis=ints(1), one=np.int64(1), **tables)


def step_of(batch, rows, past):
    widths = {"q": 64, "k": 32, "v": 32}
    feeds = {
        name: floats(batch, rows, width, seed=ord(name) + past) for name, width in widths.items()
    }
    feeds |= {name: floats(batch, 2, past, 16, seed=ord(name[-1])) for name in ("past_k", "past_v")}
    return feeds | {"mask": np.ones((batch, past + rows), np.int64)}


DECODER_DIMS = {"rows": (1, 8), "past": (0, 12)}
ROTARY = (", do_rotary = 1", ", cosines, sines")


@pytest.mark.sweep
@pytest.mark.parametrize(
    "form",
    [
        ("", ""),
        ROTARY,
        (", local_window_size = 3, softcap = 2.0, scale = 0.5", ""),
        ("", ', "", "", "", "", sinks'),
    ],
)
@pytest.mark.parametrize("batch", [1, 2])
def test_grouped_attention_takes_a_prompt_and_steps(form, batch):
    runs = [step_of(batch, 6, 0), step_of(batch, 1, 6), step_of(batch, 1, 0)]
    if batch == 1:
        runs.append(step_of(1, 3, 9))
    else:
        runs.append(step_of(2, 1, 5) | {"mask": ints([1] * 6, [1] * 4 + [0] * 2)})
    assert_follows(grouped_attention(batch, *form), *runs, dims=DECODER_DIMS)


def test_grouped_attention_keeps_its_cache_as_state():
    model = grouped_attention(1, *ROTARY)
    module = hone.compile(hone.load(model, dims=DECODER_DIMS, state={"present_*": "past_*"}))
    cache = {name: np.zeros((1, 2, 0, 16), "f") for name in ("past_k", "past_v")}
    for rows, past in [(4, 0), (1, 4), (1, 5)]:
        feeds = step_of(1, rows, past) | cache
        want, cache["past_k"], cache["past_v"] = reference(model, feeds)
        assert_close(module.run({one.name: feeds[one.name] for one in module.inputs}), [want])
    module.truncate(2)


def test_grouped_attention_writes_into_a_buffer_of_fixed_length():
    step = step_of(1, 1, 10)
    packed = np.concatenate([step["q"], step["k"], step["v"]], 2)
    for name in ("past_k", "past_v"):
        step[name][:, :, 4:] = 0
    inputs = [packed, None, None, step["past_k"], step["past_v"], np.int32([4]), np.int32(5)]
    assert_follows(*one_node(OPERATOR, inputs, 3, fed=7, **HEADS))


def run(model, feeds):
    return hone.compile(hone.load(model)).run(feeds)


def attend(queries, keys, values, visible):
    """Of one sequence, with heads first. `visible` has a row for each query."""
    keys, values = (np.repeat(x, len(queries) // len(x), 0) for x in (keys, values))
    scores = queries @ keys.transpose(0, 2, 1) / np.sqrt(keys.shape[-1])
    weights = np.where(visible, np.exp(scores), 0)
    return np.float32(weights / weights.sum(-1, keepdims=True) @ values)


def by_heads(rows):
    return rows.reshape(len(rows), -1, 16).transpose(1, 0, 2)


@pytest.mark.parametrize("causal", [0, 1])
def test_the_padding_of_a_prompt_reaches_no_result(causal):
    q, k, v = (step_of(2, 5, 0)[name] for name in "qkv")
    k[1, 3:] = v[1, 3:] = np.nan
    inputs = [q, k, v, None, None, np.int32([4, 2]), np.int32(5)]
    y, _, _ = run(*one_node(OPERATOR, inputs, 3, fed=7, causal=causal, **HEADS))
    for sequence, length in enumerate([5, 3]):
        heads = [by_heads(x[sequence, :length]) for x in (q, k, v)]
        want = attend(*heads, np.tri(length, dtype=bool) | (not causal))
        assert_close([by_heads(y[sequence, :length])], [want])


def test_the_unused_part_of_a_buffer_reaches_no_result():
    step = step_of(1, 1, 10)
    inputs = [*(step[name] for name in ("q", "k", "v", "past_k", "past_v")), np.int32([4])]
    model, feeds = one_node(OPERATOR, [*inputs, np.int32(5)], 3, fed=7, **HEADS)
    want = reference(model, feeds)[0]
    step["past_k"][:, :, 4:] = step["past_v"][:, :, 4:] = np.nan
    assert_close(run(model, feeds)[:1], [want])


def test_a_layer_without_keys_reads_the_cache_of_another():
    step = step_of(1, 2, 6)
    none = np.zeros((1, 0, 32), "f")
    inputs = [step["q"], none, none, step["past_k"], step["past_v"], np.int32([5]), np.int32(6)]
    y, _, _ = run(*one_node(OPERATOR, inputs, 3, fed=7, **HEADS))
    visible = np.tri(2, 6, 4, dtype=bool)
    want = attend(by_heads(step["q"][0]), step["past_k"][0], step["past_v"][0], visible)
    assert_close([by_heads(y[0])], [want])


def test_a_first_prompt_counts_on_from_its_first_position():
    step = step_of(1, 3, 0)
    inputs = [*(step[name] for name in "qkv"), None, None, np.int32([2]), np.int32(3)]
    inputs += [COSINES, SINES, ints([4, 0, 9])]
    assert_follows(*one_node(OPERATOR, inputs, 3, fed=10, do_rotary=1, **HEADS))


@pytest.mark.parametrize(("last", "total"), [(10, 10), (-1, 5), (10, 12)])
def test_a_length_beyond_the_buffer_is_an_error(last, total):
    step = step_of(1, 1, 10)
    inputs = [step[name] for name in ("q", "k", "v", "past_k", "past_v")]
    with pytest.raises(hone.Error, match="node 'y0'"):
        run(*one_node(OPERATOR, [*inputs, np.int32([last]), np.int32(total)], 3, fed=7, **HEADS))


def test_keys_beyond_the_valid_ones_reach_no_result():
    q, k, v = floats(2, 2, 3, 8), floats(2, 2, 6, 8), floats(2, 2, 6, 8, seed=1)
    k[1, :, 4:] = v[1, :, 4:] = np.nan
    (y,) = run(*one_node("Attention", [q, k, v, None, None, None, ints(6, 4)], opset=24, fed=7))
    assert_close(
        list(y), [attend(q[0], k[0], v[0], True), attend(q[1], k[1, :, :4], v[1, :, :4], True)]
    )
