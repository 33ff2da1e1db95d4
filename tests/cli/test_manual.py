"""Runs the tutorial and the guides as they are written, but for their time budgets.

Each test starts from a virtual environment with only hone, so a page must name its other packages.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import HONE, ROOT, assert_close, reference, require_model

pytestmark = pytest.mark.slow


@pytest.fixture
def new_environment(work_in_empty_folder, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    subprocess.run(["venv/bin/pip", "install", "--quiet", "numpy"], check=True)
    yield
    shutil.rmtree(tmp_path / "venv")  # PyTorch takes gigabytes.


def follow(page, seconds=10):
    """A block with a title is a file to save, and one of `sh` is typed into one shell."""
    text = (ROOT / "docs" / page).read_text()
    text = re.sub(r"--(time-budget|until) \S+", f"--time-budget {seconds}s", text)
    text = re.sub(r'time_budget="\w+"', f'time_budget="{seconds}s"', text)
    script = ""
    for language, title, code in re.findall(
        r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```', text, re.M
    ):
        assert title or language == "sh", f"a block of {language} would never run"
        if title:
            Path(title).write_text(code)
        elif language == "sh":
            script += code
    environment = os.environ | {
        "PATH": f"{HONE.parent}:{Path.cwd()}/venv/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "build/python"),
        "PIP_COMPILE": "false",
        "PIP_NO_CACHE_DIR": "true",
    }
    # bash would go on after a failure before an &&.
    command = ["bash", "-ec", script.replace(" && ", "\n")]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_tutorial_and_the_guides_on_its_model(new_environment):
    require_model("Xenova/all-MiniLM-L6-v2")
    assert "ONNX Runtime" in follow("tutorial.md", 20)
    short, long = (dict(np.load(f"samples/{number}.npz")) for number in (0, 1))
    wanted = reference("onnx/model.onnx", short)[0][0].mean(axis=0)
    assert_close([np.loadtxt("embedding.txt", np.float32)], [wanted])
    assert "HoneExecutionProvider" in follow("guides/provider.md")
    assert_close([np.load("provided.npy")], reference("onnx/model.onnx", long))
    follow("guides/onnx-runtime.md", 20)
    assert_close([np.load("states.npy")], reference("onnx/model.onnx", long))
    follow("guides/overnight.md", 30)
    follow("guides/error-budget.md", 45)


def test_the_guide_to_operators_of_ones_own(new_environment):
    assert "timed" in follow("guides/own-operator.md", 5)


GREEDY_IN_PYTORCH = """
from transformers import pipeline
generate = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
chat = []
for question in ("What is the capital of France?", "And of Italy?"):
    chat.append({"role": "user", "content": question})
    chat = generate(chat, max_new_tokens=100, do_sample=False)[0]["generated_text"]
    print(chat[-1]["content"])
"""


def test_the_guides_that_need_pytorch(new_environment):
    require_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    follow("guides/decoder.md")
    wanted = subprocess.check_output(["venv/bin/python", "-c", GREEDY_IN_PYTORCH], text=True)
    assert "Paris" in wanted
    assert Path("text.txt").read_text() == wanted
    require_model("sentence-transformers/all-MiniLM-L6-v2")
    assert 0 < float(re.search(r"error: (\S+)", follow("guides/pytorch.md", 5))[1]) < 1e-4


def test_the_site_builds_with_sound_links_and_the_docstrings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path / "site"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "site/api/index.html").read_text()
    for name in ("InferenceSession.run", "Schedule.split", "tune_tasks", "te.compute"):
        assert f'id="hone.{name}"' in page
