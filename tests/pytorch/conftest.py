"""These tests run in a Python of their own, which has PyTorch; see scripts/test."""

import torch  # isort: skip  # First, since conda-forge's needs its own libstdc++.

from pathlib import Path

import hone
import pytest
from scripted_worker import runner_of


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HONE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with torch.no_grad():
        yield


@pytest.fixture
def runs(monkeypatch):
    """The feed and the outputs of each run of a session."""
    seen, run = [], hone.InferenceSession.run

    def run_and_note(session, names, feed):
        outputs = run(session, names, feed)
        seen.append((feed, outputs))
        return outputs

    monkeypatch.setattr(hone.InferenceSession, "run", run_and_note)
    return seen


@pytest.fixture
def runner():
    """Narrower arithmetic is faster on it, however noisy the machine."""
    return runner_of(Path(hone.__file__).parent / "bin/hone")
