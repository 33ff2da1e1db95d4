"""The databases and exports of earlier releases open whole, and their packages run."""

import json
import shlex
import shutil
from collections import Counter
from pathlib import Path

import hone as api
import pytest
from conftest import HONE, assert_close, floats, hone, hone_json, run_package
from other_cpus import HERE, run_with
from releases import (
    BUILDS,
    FIXTURES,
    RELEASES,
    entries_in,
    export_of,
    inputs_and_answer,
    needs_avx2,
)
from sequences import WIDTH, decode

pytestmark = needs_avx2

SCHEMAS = ("v1", "v3", "v4", "v5")
DATABASES = [
    *((folder / "tuning.db", folder / "tuning.jsonl") for folder in RELEASES),
    *((FIXTURES / f"{name}.db", FIXTURES / f"{name}.jsonl") for name in SCHEMAS),
]
each_database = pytest.mark.parametrize(
    ("stored", "export"), DATABASES, ids=["0.1", "0.2", *SCHEMAS]
)
PACKAGES = {
    "release-0.1/cnn-baseline": RELEASES[0] / "cnn-baseline.tar",
    "release-0.2/static": RELEASES[1] / "static.tar",
}


def of_type(kind, entries):
    return [entry for entry in entries if entry.get("type") == kind]


@each_database
def test_nothing_is_lost_or_doubled(stored, export):
    database, whole = shutil.copyfile(stored, "t.db"), entries_in(export)
    for entry in whole:
        if "model" in entry:
            entry["model"] = Path(entry["model"]).name
        if "/" in entry.get("stop_cause", ""):
            entry["stop_cause"] = "a cause that names a path"
    recipes = [
        entry for entry in whole if entry.get("type") in ("front", "divergence_front", "grouping")
    ]
    first = whole.index(recipes[0]) if recipes else 0
    whole[first : first + len(recipes)] = sorted(recipes, key=lambda entry: -entry["unix_time"])
    assert export_of(database) == whole
    (result,) = hone_json("db", "import", export, "-o", "imported.db")["files"]
    assert (result["skipped"], export_of("imported.db")) == ({}, whole)
    assert hone_json("db", "merge", "imported.db", "-o", database)["added"] == 0
    hone("db", "export", database, "-o", "again.jsonl")
    hone("db", "import", "again.jsonl", "-o", database)
    assert export_of(database) == whole


@each_database
def test_reading_finds_everything_and_changes_nothing(stored, export):
    Path("shelf").mkdir()
    database, entries = shutil.copyfile(stored, Path("shelf/t.db")), entries_in(export)
    trials, jobs = of_type("trial", entries), of_type("job", entries)
    winners = sorted(one["id"] for one in trials if one["confirmed"] and not one["revoked"])
    stats = hone_json("db", "stats", database)
    assert stats["outcomes"] == Counter(trial["outcome"] for trial in trials)
    for kind in ("workload", "seed", "job"):
        assert stats[f"{kind}s"] == len(of_type(kind, entries))
    assert stats["fronts"] == len(of_type("front", entries) + of_type("divergence_front", entries))
    check = hone_json("db", "check", database)
    assert (check["problems"], check["trials"], check["winners"]) == ([], len(trials), len(winners))
    listed = hone_json("db", "list", database, "--best", 100)["records"]
    assert sorted(one["id"] for one in listed) == winners
    states = {job["id"]: job["state"] for job in hone_json("status", database, "--all")["jobs"]}
    assert states == {
        job["id"]: "stopped"
        if not job["finished"]
        else "failed"
        if job["stop_cause"]
        else "finished"
        for job in jobs
    }
    hone("report", database, "-o", "report.html")
    assert list(Path("shelf").iterdir()) == [database]
    assert database.read_bytes() == stored.read_bytes()


def test_a_job_that_was_stopped_resumes(monkeypatch):
    build = BUILDS["release-0.1/cnn-baseline"]
    before = entries_in(RELEASES[0] / "tuning.jsonl")
    (stopped,) = (job for job in of_type("job", before) if not job["finished"])
    monkeypatch.setenv("HONE_HOST", stopped["host"])
    flags = ["--tasks", "1,3", "--trials", 14, "--seed", 5]
    hone("tune", *build.model_flags, *flags, "-o", shutil.copyfile(build.database, "t.db"))
    after = export_of("t.db")
    added = [trial["job"] for trial in of_type("trial", after) if trial not in before]
    assert added == [stopped["id"]] * (14 - stopped["trials"])
    assert len(of_type("job", after)) == len(of_type("job", before))


@pytest.mark.parametrize("name", PACKAGES)
def test_a_static_package_runs_in_every_interface(name):
    package, (inputs, answer) = PACKAGES[name], inputs_and_answer(BUILDS[name].model)
    for flags in ([], ["--profile"], ["--runner", shlex.quote(f"{HONE}-worker")]):
        assert_close(run_package(package, inputs, *flags), answer)
    (result,) = api.load_module(package).run(inputs)
    assert_close([result], answer)
    assert run_with(HERE, package, inputs) == result.tobytes()
    listing = hone("inspect", package).stdout
    for task in json.loads(BUILDS[name].lock.read_text())["tasks"]:
        assert task["record"]["id"] in listing


def test_a_package_with_ranges_and_state_runs():
    model, package = BUILDS["release-0.2/state"].model, RELEASES[1] / "state.tar"
    steps = [floats(1, length, WIDTH, seed=length) for length in (5, 1, 3)]
    module, answers = api.load_module(package), decode(model, steps)
    for x, answer in zip(steps, answers, strict=True):
        assert_close(module.run({"x": x}), answer)
    module.truncate(5)
    assert_close(module.run({"x": steps[1]}), answers[1])
    with pytest.raises(api.Error, match="outside its range") as refusal:
        module.run({"x": floats(1, 9, WIDTH)})
    assert refusal.value.kind is api.ErrorKind.BAD_SHAPE
    module.reset()
    assert_close(module.run({"x": steps[0]}), answers[0])
    assert_close(run_package(package, {"x": steps[0]}), answers[0])
