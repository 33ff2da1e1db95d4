"""The database and the export of release 0.1 open whole, and its jobs and seeds go on working."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from conftest import hone, hone_json
from test_release_fixture import (
    BASELINE,
    DATABASE,
    EXPORT,
    RELEASE,
    entries_in,
    export_of,
    frozen,
    is_winner,
    model_flags,
    needs_avx2,
)

pytestmark = needs_avx2

UNFINISHED_JOB = [*model_flags("cnn-baseline"), "--tasks", "1,3", "--trials", 14, "--seed", 5]
FINISHED_JOB = [*model_flags("cnn-baseline"), "--trials", 90]


@pytest.fixture
def database():
    return shutil.copyfile(DATABASE, "tuning.db")


def new_trials(database):
    """Also checks that no frozen trial is gone."""
    trials = [entry for entry in export_of(database) if entry.get("type") == "trial"]
    frozen_ids = {trial["id"] for trial in frozen("trial")}
    assert frozen_ids <= {trial["id"] for trial in trials}
    return [trial for trial in trials if trial["id"] not in frozen_ids]


def test_everything_is_counted(database):
    trials, seeds = frozen("trial"), frozen("seed")
    counts = {
        "records": len(trials) + len(seeds),
        "trials": len(trials),
        "winners": sum(map(is_winner, trials)),
        "seeds": len(seeds),
        "workloads": len(frozen("workload")),
        "targets": len({str(trial["target"]) for trial in trials}),
        "jobs": len(frozen("job")),
        "outcomes": Counter(trial["outcome"] for trial in trials),
        "hosts": Counter(trial["host"] for trial in trials),
    }
    stats = hone_json("db", "stats", database)
    assert {key: stats[key] for key in counts} == counts


def test_the_database_exports_as_it_did(database):
    assert export_of(database) == entries_in(EXPORT)


def test_the_export_imports_whole():
    (result,) = hone_json("db", "import", EXPORT, "-o", "imported.db")["files"]
    assert result["skipped"] == {}
    assert export_of("imported.db") == entries_in(EXPORT)


def test_opening_for_writing_loses_nothing_and_finds_nothing_new(database):
    assert hone_json("db", "import", EXPORT, RELEASE / "autotvm.log", "-o", database)["added"] == 0
    assert export_of(database) == entries_in(EXPORT)


def test_a_merge_takes_everything(database):
    hone("db", "merge", database, "-o", "merged.db")
    assert export_of("merged.db") == entries_in(EXPORT)


def test_the_check_verifies_every_trial_and_replays_every_winner(database):
    check = hone_json("db", "check", database)
    trials = frozen("trial")
    assert check["problems"] == []
    assert (check["trials"], check["winners"]) == (len(trials), sum(map(is_winner, trials)))


def test_the_list_has_every_winner_and_no_revoked_trial(database):
    listed = hone_json("db", "list", database, "--best", 100)["records"]
    winners = filter(is_winner, frozen("trial"))
    assert sorted(one["id"] for one in listed) == sorted(one["id"] for one in winners)


def test_reading_leaves_the_file_as_it_is():
    Path("shelf").mkdir()
    database = shutil.copyfile(DATABASE, Path("shelf/tuning.db"))
    hone("db", "export", database, "-o", "best.db")
    hone("status", database, "--all")
    hone("report", database, "-o", "report.html")
    hone("compile", *model_flags("int8-avx2"), "--tuning-records", database, "--require-tuned")
    assert list(Path("shelf").iterdir()) == [database]
    assert database.read_bytes() == DATABASE.read_bytes()


def test_each_job_has_its_state(database):
    def state_of(job):
        if not job["finished"]:
            return "stopped"
        return "failed" if job["stop_cause"] else "finished"

    jobs = hone_json("status", database, "--all")["jobs"]
    assert {job["id"]: job["state"] for job in jobs} == {
        job["id"]: state_of(job) for job in frozen("job")
    }


def test_the_command_of_a_finished_job_measures_nothing(database):
    hone("tune", *FINISHED_JOB, "-o", database)
    assert export_of(database) == entries_in(EXPORT)


def test_the_command_of_the_unfinished_job_resumes_it(database, monkeypatch):
    (stopped,) = (job for job in frozen("job") if not job["finished"])
    monkeypatch.setenv("HONE_HOST", stopped["host"])
    hone("tune", *UNFINISHED_JOB, "-o", database)
    jobs = hone_json("status", database, "--all")["jobs"]
    (job,) = (job for job in jobs if job["id"] == stopped["id"])
    budget = stopped["budget"]["trials"]
    assert (len(jobs), job["state"], job["trials"]) == (len(frozen("job")), "finished", budget)
    trials = new_trials(database)
    assert [trial["job"] for trial in trials] == [job["id"]] * (budget - stopped["trials"])


def test_seeds_that_the_release_only_imported_are_measured(database, monkeypatch):
    # Any other host would first spend trials on measuring the stored records again.
    monkeypatch.setenv("HONE_HOST", "desk")
    wide_product = {"rows": 13, "columns": 128, "depth": 72}
    tiles = [seed["tile"] for seed in frozen("seed") if seed["problem"] == wide_product]
    model = RELEASE / "models/chains.onnx"
    hone("tune", model, "--target", BASELINE, "--tasks", 3, "--trials", 6, "-o", database)
    seeded = [trial for trial in new_trials(database) if trial["origin"] == "seed"]
    assert tiles and [trial["outcome"] for trial in seeded] == ["timed"] * len(tiles)
    for tile in tiles:
        assert any(f"rows {tile['rows']}\n" in trial["trace"] for trial in seeded)
