"""A model runs with the weights that it began with, whatever becomes of their files."""

import os
import shutil
import subprocess
from pathlib import Path

import hone
import numpy as np
import onnx
import pytest
from conftest import assert_close, floats
from conftest import hone as command
from text_models import model_of

SIDE = 256
X = floats(1, SIDE)
RUNTIMES = [[], ["--runtime", "crt"]]

# Answers each row of its input.
SERVER = r"""
#include <stdio.h>
#include "mod.h"
static float x[256], y[256];
int main(int argc, char** argv) {
  hone_default_model* model;
  const int status = hone_default_create(argv[1], 1, &model);
  if (status) return hone_error_kind(status) == HONE_KIND_DAMAGED ? 1 : 2;
  while (fread(x, sizeof x, 1, stdin) == 1) {
    if (hone_default_run(model, (const void*[]){x}, (void*[]){y})) return 3;
    if (fwrite(y, sizeof y, 1, stdout) != 1 || fflush(stdout)) return 4;
  }
}
"""


def weights(seed):
    return floats(SIDE, SIDE, seed=seed)


def dense(seed, rows=1):
    return model_of(f"g (float[{rows}, {SIDE}] x) => (y) {{ y = MatMul(x, w) }}", w=weights(seed))


def build_server(folder, seed, *flags):
    command("compile", dense(seed), *flags)
    os.mkdir(folder)
    Path(folder, "server.c").write_text(SERVER)
    subprocess.run(["tar", "xf", "module.tar", "-C", folder], check=True)
    library = Path(folder, "mod.so").absolute()
    subprocess.run(["cc", "server.c", library, "-o", "server"], cwd=folder, check=True)


def start(folder, params="mod.params"):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    return subprocess.Popen(["./server", params], cwd=folder, **pipes)


def assert_serves(server, seed):
    server.stdin.write(X.tobytes())
    assert_close([np.frombuffer(server.stdout.read(X.nbytes), "f")[None]], [X @ weights(seed)])


def segments_of(process):
    """The ids of the shared memory that it has attached."""
    lines = Path(f"/proc/{process}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "/SYSV" in line}


@pytest.mark.parametrize("flags", RUNTIMES)
def test_a_running_model_ignores_what_is_written_into_its_file(flags):
    build_server("old", 1, *flags)
    build_server("new", 2, *flags)
    with start("old") as server:
        assert_serves(server, 1)
        shutil.copyfile("new/mod.params", "old/mod.params")
        assert_serves(server, 1)
        os.truncate("old/mod.params", 0)
        assert_serves(server, 1)


@pytest.mark.parametrize("flags", RUNTIMES)
def test_create_refuses_damaged_weights_even_beside_whole_ones(flags):
    build_server("a", 1, *flags)
    whole = Path("a/mod.params").read_bytes()
    with start("a") as healthy:
        assert_serves(healthy, 1)
        for position in (64, len(whole) // 2, len(whole) - 1):
            damaged = bytearray(whole)
            damaged[position] ^= 1
            Path("a/bad.params").write_bytes(damaged)
            with start("a", "bad.params") as server:
                server.stdin.close()
                assert server.wait() == 1
        assert_serves(healthy, 1)


def test_processes_share_one_copy_which_ends_with_the_last():
    build_server("a", 3)
    build_server("b", 4)
    with start("a") as first, start("a") as second, start("b") as other:
        for server, seed in [(first, 3), (second, 3), (other, 4)]:
            assert_serves(server, seed)
        (shared,) = segments_of(first.pid)
        assert segments_of(second.pid) == {shared} != segments_of(other.pid)
        first.kill()
        assert_serves(second, 3)
        second.kill()
    listed = Path("/proc/sysvipc/shm").read_text().splitlines()
    assert shared not in [line.split()[1] for line in listed]


def test_modules_share_one_copy_and_outlive_their_package():
    command("compile", dense(5))
    before = segments_of("self")
    modules = [hone.load_module("module.tar") for _ in range(2)]
    assert len(segments_of("self") - before) == 1
    os.truncate("module.tar", 0)
    for module in modules:
        assert_close(module.run({"x": X}), [X @ weights(5)])


def save_with_data(folder, seed):
    """Every seed gives the same graph file, and a data file of the same size and time."""
    model, data = onnx.load(dense(seed, rows="n")), Path(folder, "w.bin")
    data.parent.mkdir(exist_ok=True)
    data.unlink(missing_ok=True)
    onnx.save(model, f"{folder}/m.onnx", save_as_external_data=True, location=data.name)
    os.utime(data, (0, 0))
    return f"{folder}/m.onnx"


def assert_session_has(session, seed, rows=1):
    x = floats(rows, SIDE)
    assert_close(session.run(None, {"x": x}), [x @ weights(seed)])


def test_sessions_know_weights_by_their_content():
    for folder, seed in [("a", 1), ("a", 2), ("b", 3), ("b", 1)]:
        assert_session_has(hone.InferenceSession(save_with_data(folder, seed)), seed)
    assert len(list(Path(os.environ["HONE_CACHE_DIR"]).glob("*/*.weights"))) == 3


def test_a_session_keeps_its_weights_when_a_link_moves():
    save_with_data("one", 1), save_with_data("two", 2)
    os.symlink("one", "current")
    first = hone.InferenceSession("current/m.onnx")
    assert_session_has(first, 1)
    os.unlink("current")
    os.symlink("two", "current")
    assert_session_has(hone.InferenceSession("current/m.onnx"), 2)
    assert_session_has(first, 1, rows=100)


@pytest.mark.parametrize("change", ["write", "replace", "delete"])
def test_a_later_build_has_the_first_weights(change):
    session = hone.InferenceSession(save_with_data("a", 1))
    assert_session_has(session, 1)
    save_with_data("b", 2)
    if change == "delete":
        shutil.rmtree("a")
        shutil.rmtree(os.environ["HONE_CACHE_DIR"])
    else:
        (shutil.copyfile if change == "write" else os.replace)("b/w.bin", "a/w.bin")
    assert_session_has(session, 1, rows=100)


def test_without_a_cache_overwritten_weights_are_an_error(monkeypatch):
    monkeypatch.setenv("HONE_CACHE_DIR", "/dev/null/cache")
    session = hone.InferenceSession(save_with_data("a", 1))
    assert_session_has(session, 1)
    save_with_data("b", 2)
    shutil.copyfile("b/w.bin", "a/w.bin")
    assert_session_has(session, 1)
    with pytest.raises(hone.Error, match=r"w\.bin has changed since the session began"):
        session.run(None, {"x": floats(100, SIDE)})
