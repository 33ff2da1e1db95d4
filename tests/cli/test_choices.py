"""--input-value, --output-names, --signature, and another batch than the exported one."""

from pathlib import Path

import hone
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from conftest import assert_close, error_of, floats, reference, run_package
from conftest import hone as command
from text_models import ints, model_of
from tflite_models import Operand, Writer, const

X, W = floats(1, 6), floats(6, 6)


def test_an_input_with_a_value_leaves_the_interface_and_may_decide_a_shape():
    text = """g (float[1, 6] x, int64[n] shape, float[2, 3] scales, bool flip) => (y) {
      r = Reshape(x, shape)
      s = Mul(r, scales)
      y = If(flip) <then_branch = t () => (a) { a = Transpose(s) },
                    else_branch = e () => (b) { b = Identity(s) }>
    }"""
    model, want = model_of(text), [(X.reshape(2, 3) / 2).T]
    values = ["shape=[2, 3]", "scales=0.5", "flip=true"]
    command("compile", model, *(word for value in values for word in ("--input-value", value)))
    assert_close(run_package("module.tar", {"x": X}), want)
    values = {"shape": ints(2, 3), "scales": 0.5, "flip": True}
    module = hone.compile(hone.load(model, input_values=values))
    assert [one.shape for one in module.outputs] == [(3, 2)]
    assert_close(module.run({"x": X}), want)


@pytest.mark.parametrize("names", [["b,a"], ["b", "a"], ["b a"]])
def test_what_lies_behind_the_cut_need_not_be_supported(names):
    text = """g (float[1, 6] x, string[n] words) => (y) {
      a = MatMul(x, w)
      b = Relu(a)
      y = com.microsoft.Unheard(b, words)
    }"""
    model = model_of(text, w=W)
    assert "Unheard" in error_of("compile", model)
    command("compile", model, *(word for name in names for word in ("--output-names", name)))
    assert_close(run_package("module.tar", {"x": X}), [np.maximum(X @ W, 0), X @ W])
    module = hone.compile(hone.load(model, output_names=["a"]))
    assert [one.name for one in module.inputs + module.outputs] == ["x", "a"]


def test_a_tflite_graph_is_cut_and_given_values_too():
    writer = Writer()
    total = writer.op("ADD", [X, floats(1, 6, seed=1)], np.float32)
    writer.op("HASHTABLE_LOOKUP", [total, np.int32([1])], np.float32)
    command("compile", writer.save(), "--output-names", "t2", "--input-value", "t1=1,2,3,4,5,6")
    assert_close(run_package("module.tar", {"t0": X}), [X + np.arange(1, 7, dtype="f")])


def signature(key, subgraph, output):
    given, result, whole = schema.TensorMapT(), schema.TensorMapT(), schema.SignatureDefT()
    given.name, result.name, result.tensorIndex = "given", "result", output
    whole.signatureKey, whole.subgraphIndex = key, subgraph
    whole.inputs, whole.outputs = [given], [result]
    return whole


def test_a_signature_is_picked_and_gives_its_names():
    writer = Writer()
    writer.op("NEG", [X], np.float32)
    writer.begin_subgraph()
    writer.op("MUL", [Operand(X), const(np.float32([2]))], np.float32)
    writer.model.signatureDefs = [signature("negate", 0, 1), signature("double", 1, 2)]
    model = writer.save()
    assert (
        "takes the signature 'negate'; the file also has 'double'"
        in command("compile", model).stderr
    )
    assert_close(run_package("module.tar", {"t0": X}), [-X])
    module = hone.compile(hone.load(model, signature="double"))
    assert module.outputs[0].name == "result"
    assert_close(module.run({"given": X}), [2 * X])
    assert "negate, double" in command("inspect", model).stdout


BATCHES = [["--input-shapes", "x:[4,6]"], ["--dim", "x[0]=4"], ["--dim", "x[0]=1..8"]]


@pytest.mark.parametrize("flags", BATCHES)
def test_a_batch_of_one_is_overridden(flags):
    text = "g (float[{}, 6] x) => (y) {{ p = MatMul(x, w) y = Reshape(p, shape) }}"
    feeds, constants = {"x": floats(4, 6)}, {"w": W, "shape": ints(-1, 2, 3)}
    want = reference(model_of(text.format(4), **constants), feeds)
    command("compile", model_of(text.format(1), **constants), *flags)
    assert_close(run_package("module.tar", feeds), want)


@pytest.mark.parametrize("flags", BATCHES)
@pytest.mark.parametrize("shape", [ints(1, -1), ints(1, 2, 3)])
def test_a_constant_that_holds_the_batch_is_named(flags, shape):
    text = "g (float[1, 6] x) => (y) { flat = Reshape(x, shape) y = Relu(flat) }"
    message = error_of("compile", model_of(text, shape=shape), *flags)
    assert "node 'flat' (Reshape)" in message
    assert "dynamic batch" in message
    assert not Path("module.tar").exists()
