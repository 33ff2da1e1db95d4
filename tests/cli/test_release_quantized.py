"""Locks and records of release 0.1 still apply where later releases fuse otherwise."""

import json
import shutil
from pathlib import Path

import hone as api
import numpy as np
import pytest
from conftest import ROOT, floats, hone, reference, run_package
from test_release_fixture import BASELINE, needs_avx2

pytestmark = needs_avx2

FIXTURE = ROOT / "tests/fixtures/release-0.1-quantized"
MODEL = FIXTURE / "model.onnx"
STEP = 0.25  # Of the model's output.


@pytest.fixture(autouse=True)
def old_database(work_in_empty_folder):
    shutil.copyfile(FIXTURE / "tuning.db", "old.db")


def workloads_built_with(*flags):
    hone("compile", MODEL, "--target", BASELINE, *flags, "--report", "report.json")
    inputs = {"x": floats(8, 32)}
    (got,), (want,) = run_package("module.tar", inputs), reference(MODEL, inputs, optimize=False)
    np.testing.assert_allclose(got, want, rtol=0, atol=STEP)
    return [task["workload"] for task in json.loads(Path("report.json").read_text())["tasks"]]


@pytest.mark.parametrize(
    "source", [["--lock", FIXTURE / "model.lock"], ["--tuning-records", "old.db"]]
)
def test_every_record_applies(source):
    released = [
        task["workload"] for task in json.loads((FIXTURE / "model.lock").read_text())["tasks"]
    ]
    assert workloads_built_with(*source, "--require-tuned", "--write-lock", "new.lock") == released
    assert workloads_built_with("--lock", "new.lock", "--require-tuned") == released
    assert workloads_built_with() != released


def test_the_library_applies_them_too():
    assert api.compile(api.load(MODEL), BASELINE, database="old.db", require_tuned=True).outputs


def test_tuning_again_moves_on_to_bytes():
    hone("tune", MODEL, "--target", BASELINE, "--trials", 4, "-o", "old.db")
    assert (
        workloads_built_with("--tuning-records", "old.db", "--require-tuned")
        == workloads_built_with()
    )
