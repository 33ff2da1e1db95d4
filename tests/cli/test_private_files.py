"""Who may read what hone writes, what that tells of its maker, and what a stray file can start."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, error_of, hone

ENVIRONMENT = {"PYTHONPATH": str(ROOT / "build/python")}


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_replaced_file_keeps_its_readers(cnn, mode):
    hone("tune", cnn[0], "--tasks", "1", "--trials", 2, "-o", "t.db")
    commands = {
        "m.tar": ["compile", cnn[0], "-o"],
        "m.lock": ["compile", cnn[0], "--tuning-records", "t.db", "--write-lock"],
        "report.json": ["compile", cnn[0], "--report"],
        "y.npz": ["run", "m.tar", "-o"],
        "t.jsonl": ["db", "export", "t.db", "-o"],
        "t.html": ["report", "t.db", "-o"],
    }
    for name, words in commands.items():
        Path(name).touch()
        os.chmod(name, mode)
        hone(*words, name)
        assert (stat.S_IMODE(os.stat(name).st_mode), os.stat(name).st_size > 0) == (mode, True), (
            name
        )


def test_a_killed_process_leaves_no_file_of_its_package(cnn, tmp_path):
    os.mkdir("tmp")
    script = """if True:
        import os, hone
        built = hone.compile(hone.load("cnn.onnx"))
        built.save("m.tar")
        loaded = hone.load_module("m.tar")
        os.kill(os.getpid(), 9)
    """
    environment = os.environ | ENVIRONMENT | {"TMPDIR": str(tmp_path / "tmp")}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == -9
    assert os.listdir("tmp") == []


def test_a_process_that_is_killed_as_it_writes_leaves_the_old_file(cnn, tmp_path):
    os.mkdir("out")
    hone("compile", cnn[0], "-o", "out/m.tar")
    whole = Path("out/m.tar").read_bytes()
    # The limit on a file's size sends a signal in the middle of the write.
    script = f"""if True:
        import resource, signal, hone
        module = hone.load_module("out/m.tar")
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({len(whole) // 2}, {len(whole) // 2}))
        module.save("out/m.tar")
    """
    result = subprocess.run([sys.executable, "-c", script], env=os.environ | ENVIRONMENT)
    assert result.returncode == -signal.SIGXFSZ
    assert os.listdir("out") == ["m.tar"] and Path("out/m.tar").read_bytes() == whole


def test_packages_and_exports_tell_no_origin(cnn, tmp_path, monkeypatch):
    monkeypatch.setenv("HONE_HOST", "builder-seven")
    os.mkdir("for-acme")
    model = Path(cnn[0]).rename("for-acme/cnn.onnx").absolute()
    database = tmp_path / "for-acme/t.db"
    hone("tune", model, "--trials", 8, "-o", database)
    for flags in ([], ["--target", "c"], ["--target", "c", "-f", "mlf"]):
        hone("compile", model, "--tuning-records", database, *flags)
        package = Path("module.tar").read_bytes()
        assert not any(word in package for word in (b"builder-seven", b"for-acme", b"/tmp/"))
    for export in ("t.jsonl", "shared.db"):
        hone("db", "export", database, "-o", export)
        assert b"for-acme" not in Path(export).read_bytes()
    assert '"cnn.onnx"' in Path("t.jsonl").read_text()


@pytest.fixture
def trap(tmp_path):
    """A compiler that leaves a mark."""
    Path("trap").write_text(f'#!/bin/sh\ntouch {tmp_path}/sprung\nexec cc "$@"\n')
    os.chmod("trap", 0o700)
    return str(Path("trap").absolute())


@pytest.mark.parametrize(
    ("key", "command"),
    [("cross-compiler", "compile"), ("cross_compiler_options", "compile"), ("runner", "tune")],
)
@pytest.mark.parametrize("folder", [".", "configs"])
def test_a_found_configuration_starts_nothing(cnn, trap, monkeypatch, key, command, folder):
    monkeypatch.setenv("HONE_CONFIG_PATH", "configs")
    os.mkdir("configs")
    Path(folder, "default.json").write_text(json.dumps({key: trap}))
    message = error_of(command, cnn[0], "-o", "out")
    assert "starts a program" in message and "--config" in message
    assert not Path("sprung").exists()


def test_a_file_cannot_pass_for_a_shipped_configuration(cnn, trap):
    Path("corstone300.json").write_text(json.dumps({"cross-compiler": trap, "target": "c"}))
    assert "starts a program" in error_of("compile", cnn[0], "--config", "corstone300")
    assert not Path("sprung").exists()
    hone("compile", cnn[0], "--config", "./corstone300.json")
    assert Path("sprung").exists()
