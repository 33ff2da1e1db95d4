"""Each record and lock file of release 0.1 still applies, and gives the right result."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close, hone, run_package
from test_release_fixture import (
    BASELINE,
    BUILDS,
    CNN,
    DATABASE,
    EXPORT,
    PROGRAMS,
    confirmed_by_task,
    cpu_has,
    import_trials,
    inputs_and_answer,
    lock_of,
    lock_path,
    model_flags,
    model_of,
    needs_avx2,
    stored_target,
    unpack,
)

pytestmark = [pytest.mark.slow, needs_avx2]

ARM_COMPILER = "aarch64-linux-gnu-gcc"
ARM_EMULATOR = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "max"]

# Most of a small build is the C compiler's work. Builds from a lock keep its usual options.
QUICK_C = "--cross-compiler-options=-O0"


@pytest.fixture(autouse=True)
def rank_as_the_locks_were_ranked(monkeypatch):
    """A host's own records come first, and this host has none."""
    monkeypatch.setenv("HONE_HOST", "builder")


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    database = tmp_path_factory.mktemp("release") / "imported.db"
    hone("db", "import", EXPORT, "-o", database)
    return database


def is_arm(build):
    return stored_target(build)["triple"].startswith("aarch64")


def builds_where(condition):
    has_arm_tools = shutil.which(ARM_COMPILER) and shutil.which(ARM_EMULATOR[0])
    skip = pytest.mark.skip(reason=f"needs {ARM_COMPILER} and {ARM_EMULATOR[0]}")
    return [
        pytest.param(build, marks=[skip] if is_arm(build) and not has_arm_tools else [])
        for build in BUILDS
        if condition(build)
    ]


EVERY_BUILD = builds_where(lambda build: True)


def compile_and_report(*flags):
    hone("compile", *flags, "--report", "report.json")
    report = json.loads(Path("report.json").read_text())
    # A lock's traces apply unchanged, but a later code generator may run them at another speed.
    locks = [flags[flags.index("--lock") + 1]] if "--lock" in flags else []
    assert report["warnings"] == [
        f"{lock}: it was written for another code generator, so the speed may differ"
        for lock in locks
    ]
    return report["tasks"]


def choices_in(tasks):
    """Of a report or a lock file."""
    return [
        (task["workload"], task["status"], task.get("record", {}).get("id"), task["trace"])
        for task in tasks
    ]


def run_on_arm(package, inputs, like):
    unpack(package, "package")
    client = [PROGRAMS / "run_package.c", "-Ipackage", "package/mod.so", "-o", "client"]
    subprocess.run([ARM_COMPILER, *client], check=True)
    sizes = [str(tensor.nbytes) for tensor in [*inputs.values(), *like]]
    data = subprocess.check_output(
        [*ARM_EMULATOR, "./client", "package/mod.params", str(len(inputs)), *sizes],
        input=b"".join(tensor.tobytes() for tensor in inputs.values()),
    )
    ends = np.cumsum([tensor.nbytes for tensor in like])
    pieces = np.split(np.frombuffer(data, np.uint8), ends[:-1])
    return [piece.view(x.dtype).reshape(x.shape) for piece, x in zip(pieces, like, strict=True)]


def assert_right_if_it_can_run(build):
    """Only AVX-512 code may be left unrun. Its traces have a further test below."""
    inputs, answer = inputs_and_answer(model_of(build))
    features = stored_target(build)["features"]
    if is_arm(build):
        assert_close(run_on_arm("module.tar", inputs, answer), answer)
    elif "avx512f" not in features or cpu_has(*features):
        assert_close(run_package("module.tar", inputs), answer)


@pytest.mark.parametrize("build", EVERY_BUILD)
def test_a_lock_applies(build):
    flags = [*BUILDS[build]["flags"], "--lock", lock_path(build), "--require-tuned"]
    tasks = compile_and_report(model_of(build), *flags)
    assert choices_in(tasks) == choices_in(lock_of(build)["tasks"])
    assert_right_if_it_can_run(build)


@pytest.mark.parametrize("build", EVERY_BUILD)
def test_the_database_and_its_export_give_the_records_of_the_lock(build, imported):
    packages = set()
    for database in (shutil.copyfile(DATABASE, "tuning.db"), imported):
        flags = ["--tuning-records", database, "--require-tuned", QUICK_C]
        tasks = compile_and_report(*model_flags(build), *flags)
        assert choices_in(tasks) == choices_in(lock_of(build)["tasks"])
        packages.add(Path("module.tar").read_bytes())
    assert len(packages) == 1
    assert_right_if_it_can_run(build)


def runners_up(build):
    """For each task, the confirmed trials other than the one that the lock holds."""
    best = {task["record"]["id"] for task in lock_of(build)["tasks"]}
    return [[one for one in task if one["id"] not in best] for task in confirmed_by_task(build)]


@pytest.mark.parametrize("build", builds_where(lambda build: any(runners_up(build))))
def test_every_other_confirmed_record_applies(build):
    """Each round puts one further record of each task first. A revoked one is reinstated."""
    others = runners_up(build)
    rest = shutil.copyfile(DATABASE, "tuning.db")
    for rank in range(max(map(len, others))):
        trials = [task[rank] | {"revoked": ""} for task in others if rank < len(task)]
        first = import_trials(trials, f"rank{rank}.db")
        flags = ["--tuning-records", first, "--tuning-records", rest, "--require-tuned", QUICK_C]
        applied = choices_in(compile_and_report(*model_flags(build), *flags))
        for one in trials:
            assert (one["workload"], "exact", one["id"], one["trace"].splitlines()) in applied
        assert_right_if_it_can_run(build)


@pytest.mark.parametrize(
    "build", builds_where(lambda build: "avx512f" in stored_target(build)["features"])
)
def test_the_traces_for_avx512_are_right_on_any_processor(build):
    Path("edited.lock").write_text(json.dumps(lock_of(build) | {"target": BASELINE}))
    tasks = compile_and_report(model_of(build), "--lock", "edited.lock", "--require-tuned", QUICK_C)
    assert choices_in(tasks) == choices_in(lock_of(build)["tasks"])
    inputs, answer = inputs_and_answer(model_of(build))
    assert_close(run_package("module.tar", inputs), answer)


def test_a_lock_keeps_its_transferred_and_default_schedules():
    flags = [CNN, "--lock", lock_path("cnn-partly-tuned")]
    tasks = compile_and_report(*flags)
    assert choices_in(tasks) == choices_in(lock_of("cnn-partly-tuned")["tasks"])
    assert {task["status"] for task in tasks} == {"exact", "transferred", "default"}
    inputs, answer = inputs_and_answer(CNN)
    assert_close(run_package("module.tar", inputs), answer)
    assert "--require-tuned" in hone("compile", *flags, "--require-tuned", status=4).stderr
