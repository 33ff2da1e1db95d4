"""The package of release 0.1 still runs, and programs that were written for it still build."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import HONE, ROOT, assert_close, hone, run_package
from test_release_fixture import (
    BASELINE,
    CNN,
    PACKAGE,
    PROGRAMS,
    RELEASE,
    inputs_and_answer,
    lock_of,
    needs_avx2,
    unpack,
)

pytestmark = needs_avx2

STRICT_C = ["cc", "-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wno-type-limits"]
AOT = ["--executor", "aot", "--runtime", "crt"]
WORKER = shlex.quote(f"{HONE}-worker")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def assert_writes_the_answer(*command, times, **options):
    """Each program reads the input of cnn.onnx, and writes its result for each way to run it."""
    inputs, (answer,) = inputs_and_answer(CNN)
    data = run(*command, input=inputs["x"].tobytes(), **options)
    assert_close(
        list(np.frombuffer(data, answer.dtype).reshape(-1, *answer.shape)), [answer] * times
    )


def build_with_library(program, package):
    unpack(package, "package")
    run(*STRICT_C, PROGRAMS / program, "-Ipackage", "package/mod.so", "-o", "program")


def build_with_archive(program, archive):
    unpack(archive, "mlf")
    code = sorted(Path("mlf/codegen/host").glob("*/*.[co]"))
    run(*STRICT_C, PROGRAMS / program, "-Imlf/codegen/host/include", *code, "-lm", "-o", "program")


def assert_c_interface_works(package):
    build_with_library("run_package.c", package)
    inputs, (answer,) = inputs_and_answer(CNN)
    sizes = [inputs["x"].nbytes, answer.nbytes]
    assert_writes_the_answer("./program", "package/mod.params", 1, *sizes, times=1)


@pytest.mark.parametrize(
    "flags", [[], ["--profile"], ["--runner", WORKER]], ids=["plain", "profile", "worker"]
)
def test_the_frozen_package_runs(flags):
    inputs, answer = inputs_and_answer(CNN)
    assert_close(run_package(PACKAGE, inputs, *flags), answer)


def test_inspect_lists_the_records_of_the_frozen_package():
    listing = hone("inspect", PACKAGE).stdout
    records = [task["record"]["id"] for task in lock_of("cnn-baseline")["tasks"]]
    assert [record for record in records if record in listing] == records


def test_the_c_program_runs_the_frozen_package():
    assert_c_interface_works(PACKAGE)


@pytest.mark.parametrize("flags", [[], AOT], ids=["graph", "aot"])
def test_the_c_program_runs_a_new_package(flags):
    hone("compile", CNN, *flags)
    assert_c_interface_works("module.tar")


def test_packed_entry_points():
    hone("compile", CNN, "--target", BASELINE, *AOT, "--runtime-crt-system-lib=1")
    build_with_library("aot_packed.c", "module.tar")
    assert_writes_the_answer("./program", times=3)


def test_entry_points_with_structs():
    hone("compile", CNN, "--target", "c -mcpu=cortex-m4", "--executor-aot-interface-api=c")
    build_with_archive("aot_structs.c", "module.tar")
    assert_writes_the_answer("./program", times=2)


def test_entry_points_with_the_memory_of_the_program():
    attributes = ["--executor-aot-unpacked-api=1", "--executor-aot-link-params=0"]
    hone("compile", CNN, "--target", BASELINE, "-f", "mlf", *AOT, *attributes)
    build_with_archive("aot_own_memory.c", "module.tar")
    assert_writes_the_answer("./program", "mlf/parameters/default.params", times=2)


@pytest.mark.slow
def test_the_cpp_program_builds_against_an_installation_and_runs(tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix)
    run("cmake", "-S", PROGRAMS, "-B", "programs", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "programs")
    worker = shlex.quote(str(prefix / "bin/hone-worker"))
    assert_writes_the_answer("programs/cpp_api", RELEASE, worker, times=3)


def test_the_python_program_runs():
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    program = [sys.executable, PROGRAMS / "python_api.py", RELEASE, WORKER]
    assert_writes_the_answer(*program, times=3, env=environment)
