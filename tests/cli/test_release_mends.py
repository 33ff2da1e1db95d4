"""Locks and records of release 0.1 still build where a faulty kernel has been replaced."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, assert_close, error_of, hone, run_package
from test_release_fixture import BASELINE, CNN, inputs_and_answer, needs_avx2

pytestmark = needs_avx2

MENDS = ROOT / "tests/fixtures/release-0.1-mended"
MODEL = MENDS / "model.onnx"
SOURCES = {"lock": ["--lock", MENDS / "model.lock"], "database": ["--tuning-records", "old.db"]}


@pytest.fixture(autouse=True)
def old_database(work_in_empty_folder):
    shutil.copyfile(MENDS / "tuning.db", "old.db")


@pytest.mark.parametrize("source", SOURCES)
def test_a_replaced_kernel_takes_its_default_with_a_notice(source):
    flags = ["--target", BASELINE, *SOURCES[source], "--require-tuned", "--report", "report.json"]
    assert "replaces a faulty kernel of hone 0.1" in hone("compile", MODEL, *flags).stderr
    tasks = json.loads(Path("report.json").read_text())["tasks"]
    assert tasks[0]["status"] == "exact"
    assert {task["status"] for task in tasks} == {"exact", "default"}
    inputs, answer = inputs_and_answer(MODEL)
    assert_close(run_package("module.tar", inputs), answer)


@pytest.mark.parametrize("source", SOURCES)
def test_another_model_is_still_refused(source):
    error_of("compile", CNN, "--target", BASELINE, *SOURCES[source], "--require-tuned")


def test_what_this_release_wrote_gets_no_such_pardon():
    flags = [MODEL, "--target", BASELINE]
    hone("compile", *flags, "--tuning-records", "old.db", "--write-lock", "new.lock")
    lock = json.loads(Path("new.lock").read_text())
    lock["tasks"] = [task for task in lock["tasks"] if task["status"] == "exact"]
    Path("new.lock").write_text(json.dumps(lock))
    assert "it has no schedule for" in error_of("compile", MODEL, "--lock", "new.lock")
    hone("tune", *flags, "--tasks", 0, "--trials", 1, "-o", "new.db")
    message = error_of("compile", *flags, "--tuning-records", "new.db", "--require-tuned")
    assert "have no record" in message
