"""A short, seeded run of hone-fuzz over small files that reach every converter."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import test_operators
import test_tflite_operators
import test_tflite_quantized as quantized
import test_tvm_logs
from conftest import HONE, ROOT, floats, hone
from tflite_models import Writer

pytestmark = pytest.mark.slow

EFFORT = int(os.environ.get("HONE_TEST_EFFORT", 1))


def onnx_files():
    for number, case in enumerate(test_operators.CASES):
        yield test_operators.write(f"{number}.onnx", *case.values)[0]


def tflite_files():
    for number, case in enumerate(test_tflite_operators.CASES):
        name, inputs, out, options = case.values
        writer = Writer()
        writer.op(name, inputs, out, **options)
        yield writer.save(f"{number}.tflite")
    for family in quantized.FAMILIES:
        yield quantized.write(family, np.int8, path=f"{family.__name__}.tflite")[0]


def npz_files():
    for number, array in enumerate([floats(2, 3), floats(3, 2).T.astype(">f8")]):
        np.save(f"{number}.npy", array)
        np.savez_compressed(f"{number}.npz", x=array)
        yield from [f"{number}.npy", f"{number}.npz"]


def record_files():
    yield from (shutil.copy(ROOT / "tests/fixtures" / name, ".") for name in ("v1.db", "v1.jsonl"))
    for name, (record, _) in test_tvm_logs.CASES.items():
        yield test_tvm_logs.write(f"{name}.jsonl", record)


def ir_files():
    for number, case in enumerate(test_operators.CASES[::4]):
        model = test_operators.write("m.onnx", *case.values)[0]
        Path(f"{number}.relay").write_text(hone("inspect", model, "--print-ir").stdout)
        yield f"{number}.relay"


@pytest.mark.parametrize("files", [onnx_files, tflite_files, npz_files, record_files, ir_files])
def test_a_damaged_file_is_read_or_refused(files):
    command = [HONE.with_name("hone-fuzz"), str(60 * EFFORT), *files()]
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=600 * EFFORT
    )
    assert result.returncode == 0, result.stderr
    read, refused = map(int, result.stdout.split()[::2])
    assert read > 0
    assert refused > 0
