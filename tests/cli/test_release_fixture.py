"""What release 0.1 left in its fixture folder, and that it holds all that the release can store.

The other test_release files take their helpers from here. The fixtures are frozen: if a test fails,
mend hone or write a migration, and never make them again.
"""

import json
import platform
import re
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
import tflite_models
from conftest import ROOT, floats, hone, reference

RELEASE = ROOT / "tests/fixtures/release-0.1"
DATABASE = RELEASE / "tuning.db"
EXPORT = RELEASE / "tuning.jsonl"
PACKAGE = RELEASE / "cnn-baseline.tar"
PROGRAMS = RELEASE / "programs"
CNN = RELEASE / "models/cnn.onnx"
BUILDS = json.loads((RELEASE / "builds.json").read_text())
BASELINE = BUILDS["cnn-baseline"]["target"]

STEPS = {
    *("split", "reorder", "parallel", "vectorize", "unroll", "peel", "compute_at", "inline"),
    *("fuse", "cache_read", "cache_write", "rfactor", "layout", "prefetch", "prefetch_tile"),
    *("winograd", "dot"),
}
DOT_FORMS = {"2 2 0", "2 1 0", "1 2 0", "4 1 1", "4 1 0"}
LINUX_FEATURE_NAMES = {"sse3": "pni", "avx512vnni": "avx512_vnni", "avxvnni": "avx_vnni"}


def cpu_has(*features):
    flags = Path("/proc/cpuinfo").read_text().split()
    return all(LINUX_FEATURE_NAMES.get(name, name).replace(".", "_") in flags for name in features)


needs_avx2 = pytest.mark.skipif(
    platform.machine() != "x86_64" or not cpu_has("avx2", "fma", "f16c"),
    reason="the release's fixtures need an x86-64 machine with AVX2",
)


def entries_in(export):
    return [json.loads(line) for line in export.read_text().splitlines()]


def frozen(kind):
    return [entry for entry in entries_in(EXPORT) if entry.get("type") == kind]


def is_winner(trial):
    return trial["confirmed"] and not trial["revoked"]


def export_of(database):
    hone("db", "export", database, "-o", "export.jsonl")
    return entries_in(Path("export.jsonl"))


def import_trials(trials, database):
    """Makes a database of just these frozen trials."""
    entries = [entries_in(EXPORT)[0], *frozen("workload"), *trials]
    export = Path(database).with_suffix(".jsonl")
    export.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    hone("db", "import", export, "-o", database)
    return database


def lock_path(build):
    return RELEASE / f"locks/{build}.lock"


def lock_of(build):
    return json.loads(lock_path(build).read_text())


def model_of(build):
    return RELEASE / BUILDS[build]["model"]


def model_flags(build):
    return [model_of(build), "--target", BUILDS[build]["target"], *BUILDS[build]["flags"]]


def stored_target(build):
    first_record = lock_of(build)["tasks"][0]["record"]["id"]
    return next(trial["target"] for trial in frozen("trial") if trial["id"] == first_record)


def confirmed_by_task(build):
    """For each task of a build, its confirmed trials, the revoked ones too."""
    target = stored_target(build)
    trials = [one for one in frozen("trial") if one["confirmed"] and one["target"] == target]
    return [
        [trial for trial in trials if trial["workload"] == task["workload"]]
        for task in lock_of(build)["tasks"]
    ]


@cache
def inputs_and_answer(model):
    """The answer is ONNX Runtime's, or that of LiteRT's reference kernels."""
    if model.suffix == ".tflite":
        graph = tflite_models.unpack(model).subgraphs[0]
        tensor = graph.tensors[graph.inputs[0]]
        values = np.random.default_rng(0).integers(-128, 128, tensor.shape, np.int8)
        inputs = {tensor.name.decode(): values}
        return inputs, tflite_models.reference(model, inputs)
    inputs = {
        tensor.name: floats(*(dim.dim_value for dim in tensor.type.tensor_type.shape.dim), seed=i)
        for i, tensor in enumerate(onnx.load(model).graph.input)
    }
    return inputs, reference(model, inputs)


def unpack(package, folder):
    with tarfile.open(package) as members:
        for member in members:
            path = Path(folder, member.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(members.extractfile(member).read())


def steps_of_winners():
    winners = filter(is_winner, frozen("trial"))
    return [line for trial in winners for line in trial["trace"].splitlines()]


def steps_of_locks():
    return [line for build in BUILDS for task in lock_of(build)["tasks"] for line in task["trace"]]


@pytest.mark.parametrize("steps_of", [steps_of_winners, steps_of_locks])
def test_the_traces_use_every_step_in_every_form(steps_of):
    lines = [line.split(maxsplit=2) for line in steps_of()]
    assert {words[0] for words in lines} == STEPS | {"choose"}
    assert {words[2] for words in lines if words[0] == "dot"} == DOT_FORMS
    assert {words[2] for words in lines if words[0] == "winograd"} == {"2", "4"}


def test_the_builds_cover_chains_targets_threads_and_link_params():
    names = {task["name"].split()[0] for build in BUILDS for task in lock_of(build)["tasks"]}
    assert {"matmul>softmax>matmul", "conv>conv"} <= names
    targets = [stored_target(build) for build in BUILDS]
    features = {feature for target in targets for feature in target["features"]}
    assert {"avx2", "avx512f", "avx512vnni", "neon", "dotprod"} <= features
    assert {target["triple"].split("-")[0] for target in targets} == {"x86_64", "aarch64", "c"}
    assert {target["cores"] for target in targets} == {1, 2}
    assert {lock_of(build)["link_params"] for build in BUILDS} == {False, True}


def test_there_is_every_kind_of_trial_and_job():
    trials = frozen("trial")
    outcomes = {"timed", "wrong", "crashed", "timed_out", "rejected"}
    assert {trial["outcome"] for trial in trials} == outcomes
    assert {trial["origin"] for trial in trials} == {"default", "search", "seed", "record"}
    assert any(trial["revoked"] for trial in trials)
    assert {job["finished"] for job in frozen("job")} == {False, True}


def test_every_confirmed_trial_belongs_to_a_build():
    """So the tests that go through the builds leave none out."""
    reached = [one["id"] for build in BUILDS for task in confirmed_by_task(build) for one in task]
    assert sorted(reached) == sorted(one["id"] for one in frozen("trial") if one["confirmed"])


def test_no_stored_file_holds_an_absolute_path():
    absolute_path = re.compile(rb"""(?<=[\0\s"'=])/[a-z]{3,}/\w""")
    stored = [DATABASE, EXPORT, PACKAGE, *RELEASE.glob("locks/*"), *RELEASE.glob("models/*")]
    assert [path.name for path in stored if absolute_path.search(path.read_bytes())] == []
