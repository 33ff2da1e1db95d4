"""Models that carry tensors from one run to the next."""

import hone
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from conftest import assert_close, error_of, floats, reference, save_model
from conftest import hone as command
from firmware import INVOKE, run_archive
from sequences import DECODER_FLAGS, WIDTH, decode, decoder, node
from text_models import ints, model_of
from tflite_models import Operand, Writer, const


@pytest.fixture
def package():
    command("compile", decoder(), *DECODER_FLAGS)
    return "module.tar"


def steps_of(*lengths):
    return [floats(1, length, WIDTH, seed=seed) for seed, length in enumerate(lengths)]


def test_each_object_has_a_cache_of_its_own(package):
    first, second = hone.load_module(package), hone.load_module(package)
    assert [one.name for one in first.inputs + first.outputs] == ["x", "y"]
    ours, theirs = steps_of(5, 1, 1, 3), steps_of(1, 8, 1, 1)
    wants = zip(decode("decoder.onnx", ours), decode("decoder.onnx", theirs), strict=True)
    for x, other, (want, other_want) in zip(ours, theirs, wants, strict=True):
        assert_close(first.run({"x": x}), want)
        assert_close(second.run({"x": other}), other_want)


def test_a_cache_can_be_cut_back_or_reset(package):
    module = hone.load_module(package)
    prompt, dropped, kept = steps_of(4, 3, 2)
    module.run({"x": prompt})
    module.run({"x": dropped})
    with pytest.raises(hone.Error, match="cut back"):
        module.truncate(8)
    module.truncate(4)
    assert_close(module.run({"x": kept}), decode("decoder.onnx", [prompt, kept])[1])
    module.reset()
    assert_close(module.run({"x": kept}), decode("decoder.onnx", [kept])[0])


def test_a_full_cache_is_an_error_that_loses_nothing(package):
    module = hone.load_module(package)
    steps = steps_of(8, 4, 1)
    for x in steps:
        module.run({"x": x})
    with pytest.raises(hone.Error, match=r"cache is full.*'past'.*0\.\.12"):
        module.run({"x": steps[2]})
    module.truncate(12)
    assert_close(module.run({"x": steps[2]}), decode("decoder.onnx", steps)[2])


def test_truncate_takes_a_running_sum_back_or_refuses():
    model = model_of("""g (float[1, 4] x, float[n, 4] rows, float[1, 4] sum) => (y, all, next) {
      all = Concat<axis = 0>(rows, x)
      next = Add(sum, x)
      y = Add(all, next)
    }""")
    module = hone.compile(
        hone.load(model, dims={"n": (0, 8)}, state={"all": "rows", "next": "sum"})
    )
    xs = floats(3, 4)

    def step(number):
        seen = xs[: number + 1]
        assert_close(module.run({"x": seen[-1:]}), [seen + seen.sum(0)])

    step(0), step(1)
    module.truncate(2)
    with pytest.raises(hone.Error, match="reset"):
        module.truncate(1)
    step(2)
    module.truncate(0)
    step(0)


@pytest.mark.parametrize(
    ("view", "answer"),
    [
        ("Identity(all)", lambda rows: rows),
        ("Reshape(all, flat)", np.ravel),
        ("Unsqueeze(all, flat)", lambda rows: rows[..., None]),
        ("Slice(all, flat, far)", lambda rows: rows[-1:]),
        ("Identity(rows)", lambda rows: rows[:-1]),
    ],
)
def test_an_output_may_be_a_cache_or_a_view_of_one(view, answer):
    text = f"""g (float[1, 4] x, float[n, 4] rows) => (y, all, z) {{
      all = Concat<axis = 0>(rows, x)
      y = {view}
      z = {view}
    }}"""
    model = model_of(text, flat=ints(-1), far=ints(99))
    module = hone.compile(hone.load(model, dims={"n": (0, 8)}, state={"all": "rows"}))
    xs = floats(4, 4)
    for number in range(4):
        assert_close(module.run({"x": xs[number, None]}), [answer(xs[: number + 1])] * 2, 0)


def test_one_tensor_may_feed_two_states():
    model = model_of("""g (float[4] x, float[4] a, float[4] b) => (y, next) {
      both = Add(a, b)
      next = Add(both, x)
      y = Identity(next)
    }""")
    command("compile", model, "--state", "next=a", "--state", "next=b")
    module, x = hone.load_module("module.tar"), floats(4)
    for times in (1, 3, 7):
        assert_close(module.run({"x": x}), [x * times])


def recurrent_cell():
    nodes = [
        node("MatMul", ["h", "w"], ["mixed"]),
        node("Add", ["mixed", "x"], ["sum"]),
        node("Tanh", ["sum"], ["next"]),
        node("Sub", ["next", "h"], ["y"]),
    ]
    inputs = {"x": [1, 16], "h": [1, 16]}
    return save_model("m.onnx", nodes, inputs, {"w": floats(16, 16) / 4}, ["y", "next"])


def test_firmware_keeps_its_state_until_a_reset():
    model, inputs = recurrent_cell(), {"x": floats(1, 16)}
    command("compile", model, "--state", "next=h", "--target", "c -mcpu=cortex-m4")
    first, h = reference(model, inputs | {"h": np.zeros((1, 16), np.float32)})
    second, _ = reference(model, inputs | {"h": h})
    step = "if (hone_default_invoke(workspace, (const void* const*)tensors, tensors + 1)) return 1;"
    assert_close(run_archive("module.tar", inputs, INVOKE + step), [second])
    again = INVOKE + "hone_default_reset(workspace);" + step
    assert_close(run_archive("module.tar", inputs, again), [first])


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_state_of_fixed_size_is_replaced(target):
    model = recurrent_cell()
    module = hone.compile(hone.load(model, state={"next": "h"}), target)
    h = np.zeros((1, 16), np.float32)
    for seed in range(4):
        x = floats(1, 16, seed=seed)
        y, h = reference(model, {"x": x, "h": h})
        assert_close(module.run({"x": x}), [y])


@pytest.mark.parametrize("runtime", ["cpp", "crt"])
def test_tflite_variable_tensors_are_kept_unless_that_is_turned_off(runtime):
    writer = Writer()
    weights = [const(floats(8, 8, seed=seed) / 3) for seed in range(2)]
    state = Operand(np.zeros((1, 8), np.float32), variable=True)
    operands = [floats(1, 3, 8), *weights, const(floats(8)), state]
    writer.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, np.float32, "SequenceRNN")
    path, feeds = writer.save(), writer.feeds
    interpreter = Interpreter(path)
    interpreter.allocate_tensors()
    wants = []
    for _ in range(3):
        interpreter.set_tensor(0, feeds["t0"])
        interpreter.invoke()
        wants.append([interpreter.get_tensor(interpreter.get_output_details()[0]["index"])])
    assert not np.allclose(wants[0], wants[1])

    keeping = hone.compile(hone.load(path), "c", runtime=runtime)
    command("compile", path, "--no-keep-variables")
    forgetting = [
        hone.load_module("module.tar"),
        hone.compile(hone.load(path, keep_variables=False)),
    ]
    for want in wants:
        assert_close(keeping.run(feeds), want)
        for module in forgetting:
            assert_close(module.run(feeds), wants[0])
    keeping.reset()
    assert_close(keeping.run(feeds), wants[0])


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("present.*", ["OUTPUT=INPUT"]),
        ("presnt.k=past.k", ["'presnt.k'", "'present.k'"]),
        ("present.*=cache.*", ["'cache.k'"]),
    ],
)
def test_a_bad_state_is_explained(state, words):
    message = error_of("compile", decoder(), *DECODER_FLAGS[:4], "--state", state)
    assert [word for word in ["decoder.onnx", *words] if word not in message] == [], message


@pytest.mark.slow
def test_a_decoder_tunes():
    model = decoder()
    command("tune", model, *DECODER_FLAGS, "--trials", 150, "-o", "t.db")
    command("compile", model, *DECODER_FLAGS, "--tuning-records", "t.db", "--require-tuned")
    module, steps = hone.load_module("module.tar"), steps_of(7, 1, 1, 2)
    for x, want in zip(steps, decode(model, steps), strict=True):
        assert_close(module.run({"x": x}), want)
