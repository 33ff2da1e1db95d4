"""Runs the tutorial and the guides as they are written, but for their time budgets."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import HONE, ROOT, assert_close, floats, reference
from text_models import model_of

pytestmark = pytest.mark.slow


def follow(page, seconds=10):
    """A block with a title is a file to save, and one of `sh` is typed into one shell."""
    text = (ROOT / "docs" / page).read_text()
    text = re.sub(r"--(time-budget|until) \S+", f"--time-budget {seconds}s", text)
    text = re.sub(r'time_budget="\w+"', f'time_budget="{seconds}s"', text)
    script = ""
    for language, title, code in re.findall(
        r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```', text, re.M
    ):
        assert title or language in ("sh", "console"), f"a block of {language} would never run"
        if title:
            Path(title).write_text(code)
        elif language == "sh":
            script += code
    environment = os.environ | {
        "PATH": f"{HONE.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "build/python"),
    }
    # bash would go on after a failure before an &&.
    command = ["bash", "-ec", script.replace(" && ", "\n")]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_tutorial_and_the_guides_on_its_model():
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    except OSError as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")
    assert "ONNX Runtime" in follow("tutorial.md", 20)
    short, long = (dict(np.load(f"samples/{number}.npz")) for number in (0, 1))
    wanted = reference("onnx/model.onnx", short)[0][0].mean(axis=0)
    assert_close([np.loadtxt("embedding.txt", np.float32)], [wanted])
    follow("guides/onnx-runtime.md", 20)
    assert_close([np.load("states.npy")], reference("onnx/model.onnx", long))
    follow("guides/overnight.md", 30)
    follow("guides/error-budget.md", 45)


def test_the_guide_to_operators_of_ones_own():
    assert "timed" in follow("guides/own-operator.md", 5)


def small_decoder(words):
    """One head of attention, with the interface that Optimum exports."""
    model = model_of(
        """g (int64[batch_size, sequence_length] input_ids,
              int64[batch_size, "past_sequence_length + sequence_length"] attention_mask,
              int64[batch_size, sequence_length] position_ids,
              float[batch_size, past_sequence_length, 8] "past_key_values.0.key")
              => (logits, "present.0.key") {
          tokens = Gather(table, input_ids)
          places = Gather(positions, position_ids)
          x = Add(tokens, places)
          "present.0.key" = Concat<axis = 1>("past_key_values.0.key", x)
          keys = Transpose<perm = [0, 2, 1]>("present.0.key")
          scores = MatMul(x, keys)
          mask = Cast<to = 1>(attention_mask)
          masked = Mul(scores, mask)
          weights = Softmax(masked)
          mixed = MatMul(weights, "present.0.key")
          logits = MatMul(mixed, head)
        }""",
        table=floats(len(words), 8),
        positions=floats(2304, 8),
        head=floats(8, len(words)),
    )
    Path("decoder").mkdir()
    return Path(model).rename("decoder/model.onnx")


def test_the_guide_to_a_decoder():
    words = ["The", "capital", "of", "France", "is", *(f"w{number}" for number in range(20))]
    model = small_decoder(words)
    Path("decoder/tokenizer.json").write_text(
        json.dumps(
            {
                "version": "1.0",
                "pre_tokenizer": {"type": "Whitespace"},
                "model": {
                    "type": "WordLevel",
                    "unk_token": "w0",
                    "vocab": {word: number for number, word in enumerate(words)},
                },
            }
        )
    )
    follow("guides/decoder.md")
    tokens, cache = [0, 1, 2, 3, 4], np.zeros((1, 0, 8), np.float32)
    for _ in range(16):
        seen = cache.shape[1]
        feed = {
            "input_ids": np.array([tokens[seen:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(seen, len(tokens))[None],
            "past_key_values.0.key": cache,
        }
        logits, cache = reference(model, feed)
        tokens.append(int(logits[0, -1].argmax()))
    assert Path("text.txt").read_text().split() == [words[token] for token in tokens]


def test_the_site_builds_with_sound_links_and_the_docstrings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path / "site"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "site/api/index.html").read_text()
    for name in ("InferenceSession.run", "Schedule.split", "tune_tasks", "te.compute"):
        assert f'id="hone.{name}"' in page
