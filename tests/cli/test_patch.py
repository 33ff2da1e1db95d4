"""hone.patch_onnxruntime, under small clients of our own and under real ones."""

import os
import subprocess
import sys
import types
from pathlib import Path

import hone
import numpy as np
import onnxruntime
import pytest
from conftest import ROOT, assert_close, floats, reference, require_model
from sessions import cached, dense_model
from text_models import model_of

FEED = {"x": floats(1, 3, 16)}
Original = onnxruntime.InferenceSession


def test_it_reaches_modules_that_have_imported_the_class(monkeypatch):
    library = types.ModuleType("library")
    library.InferenceSession = Original
    monkeypatch.setitem(sys.modules, "library", library)
    model = dense_model()
    wanted, earlier = reference(model, FEED), Original(model)
    with hone.patch_onnxruntime(
        strict=True, dims={"length": (1, 9), "of another model": 2}
    ) as patch:
        session = library.InferenceSession(model, providers=onnxruntime.get_available_providers())
        assert isinstance(session, hone.InferenceSession) and patch.sessions == [session]
        assert all(isinstance(one, onnxruntime.InferenceSession) for one in (session, earlier))
        for one in (session, earlier):
            binding = onnxruntime.IOBinding(one)
            binding.bind_cpu_input("x", FEED["x"])
            binding.bind_output("y")
            one.run_with_iobinding(binding)
            assert_close(binding.copy_outputs_to_cpu(), wanted[:1])
    assert library.InferenceSession is onnxruntime.InferenceSession is Original


@pytest.mark.parametrize("rows", ["2", "n"])
def test_what_hone_cannot_take_runs_on_onnx_runtime(rows, caplog):
    model = model_of(f"g (float[{rows}] x) => (string[?] y) {{ y = Cast<to = 8>(x) }}")
    feed = {"x": np.float32([1, 2])}
    with hone.patch_onnxruntime() as patch:
        session = onnxruntime.InferenceSession(model)
        os.remove(model)
        for _ in range(2):
            assert session.run(None, feed)[0].tolist() == ["1", "2"]
        assert session.get_outputs()[0].type == "tensor(string)" and not patch.sessions
    (record,) = caplog.records
    assert "m.onnx runs on ONNX Runtime" in record.message and "\n" not in record.message
    model = model_of(f"g (float[{rows}] x) => (string[?] y) {{ y = Cast<to = 8>(x) }}")
    with hone.patch_onnxruntime(strict=True), pytest.raises(hone.Error):
        onnxruntime.InferenceSession(model).run(None, feed)


def test_a_bad_input_does_not_drive_hone_out(caplog):
    with hone.patch_onnxruntime() as patch:
        session = onnxruntime.InferenceSession(dense_model())
        with pytest.raises(Exception, match="invalid dimensions"):
            session.run(None, {"x": floats(1, 3, 5)})
        assert patch.sessions == [session] and not caplog.records


def test_weights_from_the_options_are_not_passed_over(caplog):
    model, weights = dense_model(), floats(16, 8, seed=1)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(weights)
    with hone.patch_onnxruntime():
        options = onnxruntime.SessionOptions()
        options.add_initializer("w", value)
        outputs = onnxruntime.InferenceSession(model, options).run(["y"], FEED)
    assert_close(outputs, [FEED["x"] @ weights])
    assert "weights or operators of their own" in caplog.text


def test_it_records_a_librarys_runs_and_tunes_from_them():
    model = dense_model()
    with hone.patch_onnxruntime(record="runs", database="t.db") as patch:
        with pytest.raises(hone.Error, match="no run has been recorded"):
            patch.tune(trials=8)
        onnxruntime.InferenceSession(model).run(None, FEED)
        patch.tune(trials=8)
    (sample,) = Path("runs").glob("m-*/*.npz")
    assert np.array_equal(np.load(sample)["x"], FEED["x"])
    assert hone.Database("t.db").record_count() == 8


CLIENTS = {
    "magika": """
import os, pathlib, magika
files = sorted(pathlib.Path(os.__file__).parent.glob("*.py"))
for paths in (files[:1], files[:9]):
    print([(str(r.output.label), round(r.score, 2)) for r in magika.Magika().identify_paths(paths)])
""",
    "fastembed": """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download
name = "Xenova/all-MiniLM-L6-v2"
folder = snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"])
source = ModelSource(hf=name)
TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, 384, "onnx/model.onnx")
model = TextEmbedding(name, specific_model_path=folder)
texts = ["The cat sleeps.", "A kitten is napping on the sofa.", "Interest rates rose again."]
first, = model.embed(texts[:1])
print([round(float(first @ other), 3) for other in model.embed(texts)])
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("library", CLIENTS)
def test_a_real_library_gives_the_same_answers(library):
    if library == "fastembed":
        require_model("Xenova/all-MiniLM-L6-v2")

    def answers(prologue):
        environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
        command = [sys.executable, "-c", prologue + CLIENTS[library]]
        return subprocess.check_output(command, text=True, env=environment)

    assert answers("import hone; hone.patch_onnxruntime(strict=True)") == answers("")
    assert cached("*/*.build")
