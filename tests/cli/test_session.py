"""The interface of hone.InferenceSession, against ONNX Runtime's."""

import queue
from pathlib import Path

import hone
import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import assert_close, floats, reference
from conftest import hone as command
from sessions import assert_runs_alike, dense_model, run_python
from text_models import model_of

METADATA = ["producer_name", "graph_name", "domain", "description", "graph_description", "version"]


@pytest.fixture
def dense():
    return dense_model()


def test_it_takes_the_arguments_and_gives_the_answers_of_onnx_runtime(dense):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    feed = {"x": floats(2, 5, 16)}
    for source in (dense, Path(dense).read_bytes()):
        ours, theirs = (
            engine.InferenceSession(
                source, sess_options=options, providers=["CPUExecutionProvider"]
            )
            for engine in (hone, onnxruntime)
        )
        for ports in (lambda s: s.get_inputs(), lambda s: s.get_outputs()[:1]):
            mine, wanted = ([(p.name, p.type, p.shape) for p in ports(s)] for s in (ours, theirs))
            assert mine == wanted
        for names in (None, [], ["z"], ["z", "y"]):
            assert_close(ours.run(names, feed), theirs.run(names, feed))
    for message, names, wrong in [
        ("no output 'q'", ["q"], feed),
        (r"inputs are \['x'\]", None, {"w": 1}),
        (r"shape \[2,5,3\], but the model takes", None, {"x": floats(2, 5, 3)}),
    ]:
        with pytest.raises(hone.Error, match=message):
            ours.run(names, wrong)


def describe(session):
    metadata = session.get_modelmeta()
    return (
        [getattr(metadata, name) for name in [*METADATA, "custom_metadata_map"]],
        [(port.name, port.type, port.shape) for port in session.get_inputs()],
        session.get_provider_options(),
    )


def add_metadata(path):
    model = onnx.load(path)
    model.producer_name, model.doc_string, model.model_version = "maker", "What it does", 7
    onnx.helper.set_model_props(model, {"names": "{0: 'Kätzchen'}", "stride": "32"})
    onnx.save(model, path)


def test_it_has_the_metadata(dense):
    for change in (lambda path: None, add_metadata):
        change(dense)
        theirs = onnxruntime.InferenceSession(dense, providers=["CPUExecutionProvider"])
        assert describe(hone.InferenceSession(dense)) == describe(theirs)


def test_lists_are_rounded_but_arrays_are_not():
    model = model_of("g (float[n] x, int32[1] at) => (y) { y = Gather(x, at) }")
    session = hone.InferenceSession(model)
    assert session.run(None, {"x": [0.1, 0.2], "at": [1]})[0].tolist() == [np.float32(0.2)]
    for feed in ({"x": np.array([0.1]), "at": [0]}, {"x": [0.5], "at": [0.5]}):
        with pytest.raises(hone.Error, match="cannot hold its values"):
            session.run(None, feed)


def test_outputs_have_every_type_and_can_be_written():
    text = """g (float[n] x) => (a, b, c, d) {
      a = Cast<to = 10>(x)  b = Cast<to = 9>(x)  c = Cast<to = 2>(x)  d = ReduceSum<keepdims = 0>(x)
    }"""
    model, feed = model_of(text), {"x": np.float32([0, 1, 200])}
    outputs = hone.InferenceSession(model).run(None, feed)
    assert [x.dtype for x in outputs] == [x.dtype for x in reference(model, feed)]
    assert_close(outputs, reference(model, feed))
    assert all(x.flags.writeable for x in outputs)


@pytest.mark.parametrize("values", [hone.OrtValue, onnxruntime.OrtValue])
def test_it_runs_on_values_and_bindings(dense, values):
    session, x = hone.InferenceSession(dense), floats(2, 5, 16)
    y, z = reference(dense, {"x": x})
    value = values.ortvalue_from_numpy(x)
    assert_close([v.numpy() for v in session.run_with_ort_values(["z"], {"x": value})], [z])

    binding, buffer = session.io_binding(), np.zeros_like(y)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, buffer.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close([*binding.copy_outputs_to_cpu(), buffer], [z, y, y])

    result = values.ortvalue_from_shape_and_type(y.shape, np.float32)
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", result)
    value.update_inplace(2 * x)
    session.run_with_iobinding(binding)
    assert_close([result.numpy()], [2 * y])

    binding.bind_cpu_input("x", floats(1, 5, 16))
    with pytest.raises(hone.Error, match=r"'y' is float32\[1, 5, 8\], but its buffer"):
        session.run_with_iobinding(binding)


def test_it_runs_asynchronously_and_can_be_told_not_to(dense):
    session, answers, feed = hone.InferenceSession(dense), queue.Queue(), {"x": floats(1, 2, 16)}
    session.run_async(None, feed, lambda *answer: answers.put(answer), "mine")
    outputs, data, problem = answers.get(timeout=120)
    assert_close(outputs, reference(dense, feed))
    assert (data, problem) == ("mine", "")
    options = onnxruntime.RunOptions()
    options.terminate = True
    session.run_async(None, feed, lambda *answer: answers.put(answer), None, options)
    assert "terminate" in answers.get(timeout=120)[2]


def test_a_saved_session_needs_no_model_compiler_or_cache(dense):
    add_metadata(dense)
    session = hone.InferenceSession(dense)
    with pytest.raises(hone.Error, match="no ranges yet"):
        session.save("saved.tar")
    feeds = [{"x": floats(*shape, 16)} for shape in [(1, 3), (100, 2), (2, 600)]]
    for feed in feeds:
        session.run(None, feed)
    with pytest.raises(hone.Error, match="would overwrite"):
        session.save(dense)
    session.save("saved.tar")
    saved = hone.InferenceSession("saved.tar")
    assert describe(saved) == describe(session)
    for feed in feeds:
        assert_runs_alike(saved, dense, feed)
    with pytest.raises(hone.Error, match="outside its range"):
        saved.run(None, {"x": floats(1, 100_000, 16)})
    with pytest.raises(hone.Error, match="this is a package"):
        saved.tune(feeds)
    Path(dense).unlink()
    script = """
        session = hone.InferenceSession("saved.tar")
        print(session.run(["y"], {"x": np.ones((1, 2, 16), "f")})[0].sum())
    """
    total = run_python(script, PATH="", HONE_CACHE_DIR="unused").stdout
    assert float(total) == pytest.approx(2 * floats(16, 8).sum(), 1e-4)
    assert not Path("unused").exists()


def test_it_runs_a_package_of_the_command(dense):
    command("compile", dense, "--dim", "batch=2", "--dim", "length=1..9")
    session = hone.InferenceSession("module.tar")
    assert session.get_inputs()[0].shape == [2, "length", 16]
    assert_runs_alike(session, dense, {"x": floats(2, 5, 16)})
