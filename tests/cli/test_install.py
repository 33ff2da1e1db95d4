"""Each way to install hone, used from an empty folder with nothing of the checkout on any path."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, assert_close, reference

pytestmark = pytest.mark.slow

SCRIPT = """
import hone, numpy as np
model = hone.load("cnn.onnx")
db = hone.tune_tasks(hone.extract_tasks(model), "python.db", trials=6)
module = hone.compile(model, database=db, require_tuned=True)
np.save("python.npy", module.run(np.load("in.npz"))[0])
np.save("session.npy", hone.InferenceSession("cnn.onnx").run(None, np.load("in.npz"))[0])

a = hone.te.placeholder((4,), name="a")
own = hone.te.create_model([a], [hone.te.compute((4,), lambda i: a[3 - i])])
space = lambda s: s.unroll(s.get_loops(s.stages[-1])[0])
hone.tune_tasks(hone.extract_tasks(own), "python.db", trials=2, space=space)
module = hone.compile(own, database="python.db", require_tuned=True)
assert module.run({"a": [1, 2, 3, 4]})[0].tolist() == [4, 3, 2, 1]

import ctypes, importlib.metadata, hone._torch_export
assert ctypes.CDLL(hone.provider_library()).CreateEpFactories
assert importlib.metadata.entry_points(group="torch_dynamo_backends").names == {"hone"}
"""

THROUGH_THE_PROVIDER = """
import sys, numpy as np, onnxruntime as ort
ort.register_execution_provider_library("HoneExecutionProvider", sys.argv[1])
options = ort.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = ort.InferenceSession(sys.argv[2], options, providers=["HoneExecutionProvider"])
np.save("provided.npy", session.run(None, dict(np.load("in.npz")))[0])
"""


def run(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_command_works(hone, cnn):
    model, inputs = cnn
    np.savez("in.npz", **inputs)
    run(hone, "tune", model, "-o", "t.db", "--trials", 6)
    run(hone, "compile", model, "--tuning-records", "t.db", "--require-tuned")
    run(hone, "run", "module.tar", "-i", "in.npz", "-o", "out.npz", "--runner", f"{hone}-worker")
    assert_close([np.load("out.npz")["output_0"]], reference(model, inputs))
    run(hone, "verify", "module.tar", model)
    configuration = run(hone, "compile", "--config", "corstone300", "--print-config")
    assert "cortex-m55" in configuration and str(ROOT) not in configuration


def assert_example_works(prefix, cnn):
    model, inputs = cnn
    example = prefix / "share/doc/hone/docs/example"
    run("cmake", "-S", example, "-B", "example", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "example")
    printed = run("example/tune_and_run", model, 6).splitlines()[-1].split()
    ones = {"x": np.ones_like(inputs["x"])}
    assert_close([np.array([printed], np.float32)], reference(model, ones))


def test_an_installation_can_be_moved_and_shows_only_the_public_interface(cnn, tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", "first")
    prefix = Path("first").rename(tmp_path / "moved")
    assert_command_works(prefix / "bin/hone", cnn)
    assert_example_works(prefix, cnn)
    assert {path.name for path in (prefix / "include").rglob("*.h")} == {"hone.h", "error.h"}
    symbols = run("nm", "-DCgj", "--defined-only", next(prefix.rglob("libhone.so"))).splitlines()
    others = [name for name in symbols if not name.startswith("hone::v1::")]
    assert others == ["typeinfo for hone::Error"]


def test_the_debian_package_works_and_names_its_libraries(cnn, tmp_path):
    run("cpack", "--config", ROOT / "build/CPackConfig.cmake", "-B", "packages")
    (package,) = Path("packages").glob("*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "libllvm19" in depends and "xgboost" in depends and "c-compiler" in depends
    run("dpkg-deb", "--extract", package, "root")
    assert_command_works(tmp_path / "root/usr/bin/hone", cnn)
    assert_example_works(tmp_path / "root/usr", cnn)
    (provider,) = (tmp_path / "root").rglob("libhone_provider.so")
    run(sys.executable, "-c", THROUGH_THE_PROVIDER, provider, cnn[0])
    assert_close([np.load("provided.npy")], reference(*cnn))


def test_pip_installs_from_a_folder_a_repository_and_a_wheel(cnn, tmp_path):
    source = tmp_path / "source"
    for name in run("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard").split("\0")[
        :-1
    ]:
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run(*git, *arguments)

    def install(name, requirement):
        run(sys.executable, "-m", "venv", "--without-pip", name)
        run(
            sys.executable,
            "-m",
            "pip",
            "--python",
            f"{name}/bin/python",
            "install",
            "--no-compile",
            requirement,
        )

    install("folder", source)
    install("repository", f"git+{source.as_uri()}")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source)
    install("wheel", next(Path().glob("hone-*.whl")))
    shutil.rmtree(source)

    for name in ("folder", "repository", "wheel"):
        os.chdir(tmp_path)
        os.mkdir(f"use-{name}")
        shutil.copy(cnn[0], f"use-{name}")
        os.chdir(f"use-{name}")
        assert_command_works(tmp_path / name / "bin/hone", cnn)
        run(tmp_path / name / "bin/python", "-c", SCRIPT)
        for result in ("python.npy", "session.npy"):
            assert_close([np.load(result)], reference(*cnn))
        (package,) = (tmp_path / name).glob("lib/*/site-packages/hone")
        assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
