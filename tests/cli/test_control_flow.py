"""Branches and loops that a run decides, and the sequences that loops build."""

from pathlib import Path

import hone
import numpy as np
import pytest
import tflite_models
from conftest import assert_close, floats, reference, run_package
from conftest import hone as command
from firmware import run_archive
from text_models import assert_follows, ints, model_of
from tflite_models import Operand, Writer, const

FIRMWARE = ["--target", "c", "--runtime", "crt", "--executor", "aot", "-f", "mlf"]

# Doubles x until its sum passes a limit. The two states change places in each trip.
DOUBLING = """
g (float[4] x, float limit) => (a, b, trips) {
  a, b, trips = Loop("", yes, x, w, zero) <body = step (int64 i, bool c, p, q, k) => (go, q, r, j) {
    big = Greater(i, one)
    r = If(big) <then_branch = t () => (u) { u = Add(p, p) },
                 else_branch = e () => (v) { v = Abs(p) }>
    sum = ReduceSum<keepdims = 0>(r)
    go = Less(sum, limit)
    j = Add(k, one)
  }>
}"""
SCALARS = {"zero": np.int64(0), "one": np.int64(1), "yes": np.array(True)}


def flags(*values):
    return [{"x": floats(5, 8), "c": np.array(value)} for value in values]


def test_branches_may_differ_in_shape_and_nest():
    text = """g (float[n, 8] x, bool c) => (y, z) {
      y, z = If(c) <
        then_branch = t () => (a, b) { a = MatMul(x, w) b = Relu(x) },
        else_branch = e () => (p, q) {
          p = Concat<axis = 0>(x, x)
          s = ReduceSum<keepdims = 0>(x)
          up = Greater(s, level)
          q = If(up) <then_branch = u () => (m) { m = Transpose(p) },
                      else_branch = v () => (o) { o = Identity(w) }>
        }>
    }"""
    model = model_of(text, w=floats(8, 3), level=np.float32(0))
    runs = [
        {"x": np.abs(floats(rows, 8)) * sign, "c": np.array(c)}
        for rows in (1, 6)
        for sign in (np.float32(1), np.float32(-1))
        for c in (True, False)
    ]
    assert_follows(model, *runs, dims={"n": (1, 6)})


def test_only_the_branch_that_is_taken_runs():
    text = """g (float[5, 8] x, bool c) => (y) {
      y = If(c) <then_branch = t () => (a) { a = MatMul(x, w) },
                 else_branch = e () => (b) { b = Softmax(x) }>
    }"""
    command("compile", model_of(text, w=floats(8, 8)))
    for feeds, name in zip(flags(True, False), ["matmul", "softmax"], strict=True):
        np.savez("in.npz", **feeds)
        profile = command("run", "module.tar", "-i", "in.npz", "--profile").stdout
        assert [one for one in ["matmul", "softmax"] if one in profile] == [name]


def test_what_a_branch_requires_binds_only_the_runs_that_take_it():
    text = """g (float[n, 8] x, float[m, 8] other, bool c) => (y) {
      y = If(c) <then_branch = t () => (a) { a = Add(x, other) },
                 else_branch = e () => (b) { b = Neg(x) }>
    }"""
    unequal = {"x": floats(3, 8), "other": floats(4, 8), "c": np.array(False)}
    equal = unequal | {"other": floats(3, 8), "c": np.array(True)}
    module = assert_follows(model_of(text), unequal, equal, dims={"n": (2, 9), "m": (2, 9)})
    with pytest.raises(hone.Error, match="node 'a' needs"):
        module.run(unequal | {"c": np.array(True)})


def test_a_branch_for_other_shapes_warns_and_fails_only_when_taken():
    text = """g (float[n, 8] x, bool c) => (y) {
      y = If(c) <then_branch = t () => (a) { a = Reshape(x, shape) },
                 else_branch = e () => (b) { b = Neg(x) }>
    }"""
    model = model_of(text, shape=ints(2, 8))
    assert "A run that takes it fails" in command("compile", model, "--dim", "n=5").stderr
    taken, other = flags(True, False)
    module = hone.load_module("module.tar")
    assert_close(module.run(other), reference(model, other))
    with pytest.raises(hone.Error, match=r"then branch .* node 'a'"):
        module.run(taken)


@pytest.mark.parametrize("where", ["llvm", "c", "firmware"])
def test_a_loop_goes_on_while_the_data_says_so(where):
    model = model_of(DOUBLING, w=np.abs(floats(4, seed=1)), **SCALARS)
    runs = [{"x": floats(4), "limit": np.array(limit, "f")} for limit in (0, 50, 1e6)]
    if where != "firmware":
        assert_follows(model, *runs, target=where)
        return
    command("compile", model, *FIRMWARE)
    for feeds in runs:
        assert_close(run_archive("module.tar", feeds), reference(model, feeds))


def test_a_loop_may_grow_its_state_and_stack_its_rows():
    text = """g (int64[1, 2] prompt, int64 most) => (tokens, scores) {
      tokens, scores = Loop(most, yes, prompt) <body = step (int64 i, bool c, t) => (go, u, best) {
        embedded = Gather(table, t)
        mean = ReduceSum<keepdims = 0>(embedded, axis)
        logits = MatMul(mean, head)
        next = ArgMax<axis = 1>(logits)
        best = ReduceMax<keepdims = 0>(logits, axis)
        u = Concat<axis = 1>(t, next)
        go = Less(i, last)
      }>
    }"""
    weights = {"table": floats(30, 16), "head": floats(16, 30), "axis": ints(1)}
    model = model_of(text, last=np.int64(11), yes=np.array(True), **weights)
    runs = [{"prompt": ints([3, 4]), "most": np.array(most)} for most in (1, 5, 100)]
    assert_follows(model, *runs, max_extent=14)
    module = assert_follows(model, *runs[:2], max_extent=8)
    with pytest.raises(hone.Error, match=r"bound of 8.*--max-extent"):
        module.run(runs[2])


def scan():
    text = """g (float[2, 16] h, float[2, steps, 16] x) => (last, y) {
      keys = MatMul(h, v)
      last, y = Scan(h, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                            scan_output_axes = [2], body = step (s, e) => (t, o) {
        m = MatMul(s, w)
        a = Add(m, e)
        b = Add(a, keys)
        t = Tanh(b)
        o = Neg(t)
      }>
    }"""
    return model_of(text, w=floats(16, 16) / 4, v=floats(16, 16, seed=1) / 4)


def test_a_scan_is_compiled_once_for_any_number_of_steps():
    runs = [{"h": floats(2, 16), "x": floats(2, steps, 16)} for steps in (1, 2, 300)]
    assert_follows(scan(), *runs, dims={"steps": (1, 300)})
    tasks = hone.extract_tasks(hone.load(scan(), dims={"steps": 300}))
    assert [task.weight for task in tasks if "matmul" in task.name] == [1, 1]


def test_what_lies_before_a_loop_runs_once():
    command("compile", scan(), "--dim", "steps=50", "--dump-code", "relay")
    text = Path("module.tar.relay").read_text()
    graph = text[text.index("graph {") :]
    functions = text.split("function ")[1:]
    products = [one.split()[0] for one in functions if "matmul(" in one.split("}")[0]]
    before, inside = graph.split("control loop()")
    assert [sum(f"{name}(" in part for name in products) for part in (before, inside)] == [1, 1]


def test_known_trips_whose_shapes_change_stay_static():
    text = """g (float[3] x) => (y) {
      y = Loop(six, "", x)
          <body = step (int64 i, bool c, s) => (c, t) { t = Concat<axis = 0>(s, x) }>
    }"""
    module = assert_follows(model_of(text, six=np.int64(6)), {"x": floats(3)})
    assert module.outputs[0].shape == (21,)


def test_loops_nest_and_may_make_no_trip():
    text = """g (float[3] x, int64 n) => (y) {
      y = Loop(n, "", x) <body = outer (int64 i, bool c, s) => (c, t) {
        t = Loop(i, "", s) <body = inner (int64 j, bool d, u) => (d, v) {
          f = Cast<to = 1>(j)
          w = Mul(x, f)
          v = Add(u, w)
        }>
      }>
    }"""
    assert_follows(model_of(text), *({"x": floats(3), "n": np.array(n)} for n in (0, 1, 9)))


@pytest.mark.parametrize("trips", ["n", "nine"])
def test_a_loop_may_append_to_a_sequence(trips):
    text = f"""g (float[2, 3] x, int64 n) => (y, length, last) {{
      first = SequenceConstruct(x)
      all = Loop({trips}, "", first) <body = step (int64 i, bool c, s) => (c, t) {{
        f = Cast<to = 1>(i)
        row = Add(x, f)
        t = SequenceInsert(s, row)
      }}>
      y = ConcatFromSequence<axis = 1>(all)
      length = SequenceLength(all)
      last = SequenceAt(all, end)
    }}"""
    runs = [{"x": floats(2, 3), "n": np.array(n)} for n in (0, 1, 7)]
    assert_follows(model_of(text, nine=np.int64(9), end=np.int64(-1)), *runs, max_extent=7)


def test_sequences_and_optionals():
    text = """g (float[4, 6] x, int64 at, bool c) => (y, z, has) {
      parts = SplitToSequence<axis = 0, keepdims = 0>(x)
      fewer = SequenceErase(parts, one)
      mapped = SequenceMap(fewer) <body = f (float[6] p) => (float[6] q) { q = Neg(p) }>
      row = SequenceAt(mapped, at)
      more = SequenceInsert(mapped, row, zero)
      chosen = If(c) <then_branch = t () => (a) { a = Identity(more) },
                      else_branch = e () => (b) { b = Identity(parts) }>
      y = ConcatFromSequence<axis = -1, new_axis = 1>(chosen)
      maybe = Optional(row)
      z = OptionalGetElement(maybe)
      has = OptionalHasElement(maybe)
    }"""
    runs = [{"x": floats(4, 6), "at": np.array(at), "c": np.array(at > 0)} for at in (2, -3)]
    assert_follows(model_of(text, zero=np.int64(0), one=np.int64(1)), *runs)


def test_a_recurrent_layer_takes_any_length():
    text = """g (float[time, 2, 5] x, int32[2] lengths) => (y, h, c) {
      y, h, c = LSTM<hidden_size = 8, direction = "bidirectional">(x, w, r, "", lengths)
    }"""
    runs = [{"x": floats(t, 2, 5), "lengths": np.int32([t, t // 2])} for t in (1, 2, 40)]
    model = model_of(text, w=floats(2, 32, 5), r=floats(2, 32, 8) / 3)
    assert_follows(model, *runs, dims={"time": (1, 40)})


def tflite_if():
    writer = Writer()
    x, c = Operand(floats(2, 3)), np.array([True])
    writer.op("IF", [c, x], np.float32, "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    writer.begin_subgraph()
    writer.op("ABS", [floats(2, 3)], np.float32)
    writer.begin_subgraph()
    writer.op("TILE", [floats(2, 3), const([2, 1])], np.float32)
    return writer, [writer.feeds | {"t0": np.array([c])} for c in (True, False)]


def tflite_while():
    writer = Writer()
    options = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}
    writer.op(
        "WHILE", [np.float32([1.5]), const(np.float32([3]))], [np.float32] * 2, "While", **options
    )
    writer.begin_subgraph()
    state = [Operand(np.float32([0])), Operand(np.float32([0]))]
    for one in state:
        writer.index(one)
    writer.op("LESS", [state[0], const(np.float32([1000]))], bool)
    writer.begin_subgraph()
    state = [Operand(np.float32([0])), Operand(np.float32([0]))]
    writer.op("MUL", state, np.float32)
    writer.graph.outputs = [*writer.graph.outputs, writer.index(state[1])]
    return writer, [{"t0": np.float32([x])} for x in (1.5, 2000, 1e-9)]


@pytest.mark.parametrize("make", [tflite_if, tflite_while])
def test_tflite_branches_and_loops(make):
    writer, runs = make()
    command("compile", writer.save())
    for feeds in runs:
        assert_close(run_package("module.tar", feeds), tflite_models.reference("m.tflite", feeds))
