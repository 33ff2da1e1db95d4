"""What the tests of sessions share."""

import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import ROOT, assert_close, floats, reference
from text_models import model_of

DENSE = """g (float[batch, length, 16] x) => (float[batch, length, 8] y, float[batch, ?, 8] z) {
  y = MatMul(x, w)
  z = Relu(y)
}"""


def dense_model():
    return model_of(DENSE, w=floats(16, 8))


def cached(pattern):
    return sorted(Path(os.environ["HONE_CACHE_DIR"]).glob(pattern))


def assert_runs_alike(session, model, feed):
    assert_close(session.run(None, feed), reference(model, feed))


def stalls(session, model, feeds):
    """For each feed, how many builds its caller waited for. Only those run `cc` in this process."""
    log = Path("builds.txt").absolute()
    counts = []
    with spying_compiler(f'[ "$PPID" = {os.getpid()} ] && echo >> "{log}"'):
        for feed in feeds:
            log.write_text("")
            assert_runs_alike(session, model, feed)
            counts.append(len(log.read_text()))
    return counts


@contextmanager
def spying_compiler(command):
    """Runs a line of shell before each call of the C compiler."""
    script = Path("spy/cc").absolute()
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\n{command}\nexec {shutil.which("cc")} "$@"\n')
    script.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(script.parent), prepend=":")
        yield


def run_python(script, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")} | variables
    command = [sys.executable, "-c", "import hone, numpy as np\n" + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result
