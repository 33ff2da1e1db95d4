import subprocess
import sys

import numpy as np
import onnx
import pytest
from conftest import SHARED, assert_close, floats, hone, reference, run_package
from peers.workloads import trim_long_biases

MODELS = SHARED / "models/full-size"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not MODELS.is_dir(), reason=f"needs the models in {MODELS}"),
]


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenet_v2", "bert_mini", "vit_tiny"])
def test_tuned_model_equals_onnx_runtime(name):
    skeleton = MODELS / f"{name}.onnx.skeleton"
    subprocess.run([sys.executable, SHARED / "tools/inflate.py", ".", skeleton], check=True)
    model, flags, inputs = f"{name}.onnx", [], {"input": floats(1, 3, 224, 224)}
    if name == "bert_mini":
        tokens = np.random.default_rng(0).integers(0, 30000, (2, 37))
        inputs = {"input_ids": tokens, "attention_mask": (tokens % 5 > 0).astype(np.int64)}
        flags = ["--input-shapes", "input_ids:[2,37]"]
    hone("tune", model, *flags, "--trials", 48, "-o", "t.db")
    hone("compile", model, *flags, "--tuning-records", "t.db", "--require-tuned", "-o", "m.tar")
    for_reference = onnx.load(model)
    trim_long_biases(for_reference.graph)
    assert_close(run_package("m.tar", inputs), reference(for_reference.SerializeToString(), inputs))
