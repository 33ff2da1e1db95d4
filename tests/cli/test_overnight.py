import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from conftest import (
    HONE,
    assert_matches_reference,
    error_of,
    floats,
    hone,
    hone_json,
    rows_of,
    save_model,
)
from onnx import helper

pytestmark = pytest.mark.slow


def start(*args, **options):
    command = [HONE, *map(str, args)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def reported_trials(log):
    return max(map(int, re.findall(r"(\d+) trials, sum", log)), default=0)


def await_round(job):
    while not reported_trials(line := job.stderr.readline()):
        assert line, "the job ended"
    return line


def processes_in(folder):
    def works_there(process):
        try:
            return (process / "cwd").readlink() == folder
        except OSError:
            return False

    return {int(path.name) for path in Path("/proc").glob("[0-9]*") if works_there(path)} - {
        os.getpid()
    }


def assert_no_process_survives():
    for _ in range(3000):
        if not processes_in(Path.cwd()):
            return
        time.sleep(0.01)
    pytest.fail(f"{processes_in(Path.cwd())} survived")


def stored_ids():
    return {row[0] for row in rows_of("t.db", "SELECT fingerprint FROM trials")}


def edit_job(**changes):
    [(state,)] = rows_of("t.db", "SELECT state FROM jobs")
    rows_of("t.db", "UPDATE jobs SET state = ?", json.dumps(json.loads(state) | changes))


def test_twenty_kills_lose_nothing_and_the_job_then_ends_on_its_budget(cnn, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    model, inputs = cnn
    command = ["tune", model, "-o", "t.db", "--trials", 100000]
    rng = random.Random(1)
    before = set()
    for kill in range(20):
        with start(*command) as job:
            # Half of the kills fall into the start-up, and the others among the rounds.
            log = await_round(job) if kill % 2 == 0 else ""
            assert processes_in(Path.cwd()) >= {job.pid}
            time.sleep(rng.uniform(0, 0.6))
            job.kill()
            log += job.stderr.read()
        assert_no_process_survives()
        assert hone_json("db", "check", "t.db")["ok"]
        now = stored_ids()
        assert now >= before
        assert len(now) >= reported_trials(log)
        [state] = hone_json("status", "t.db", "--all")["jobs"]
        assert (state["state"], state["trials"]) == ("stopped", len(now))
        before = now
    total = len(before) + 20
    edit_job(budget={"trials": total, "seconds": 0, "deadline": 0})
    assert f"has spent {len(before)} trials" in hone(*command).stderr
    assert rows_of(
        "t.db", "SELECT count(*), count(DISTINCT workload || code_hash) FROM trials"
    ) == [(total, total)]
    assert_matches_reference(model, inputs, "--tuning-records", "t.db", "--require-tuned")


def test_eight_writers_that_are_killed_at_random_lose_no_committed_row(cnn, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    rng = random.Random(2)
    jobs = [start("tune", cnn[0], "-o", "t.db", "--trials", 10000 + number) for number in range(8)]
    try:
        logs = [await_round(job) for job in jobs]
        running = hone_json("status", "t.db")["jobs"]
        assert [state["state"] for state in running] == ["running"] * 8
        seen = set()
        for job in rng.sample(jobs, 8):
            time.sleep(rng.uniform(0, 1.5))
            seen |= stored_ids()
            assert job.poll() is None, job.stderr.read()
            job.kill()
    finally:
        for job in jobs:
            job.kill()
    logs = [log + job.stderr.read() for log, job in zip(logs, jobs, strict=True)]
    assert hone_json("db", "check", "t.db")["ok"]
    assert stored_ids() >= seen
    stored = dict(rows_of("t.db", "SELECT job, count(*) FROM trials GROUP BY job"))
    states = hone_json("status", "t.db", "--all")["jobs"]
    assert len(states) == 8
    for state in states:
        log = logs[state["budget"]["trials"] - 10000]
        assert stored[state["id"]] == state["trials"] >= reported_trials(log)


def test_a_finished_job_says_so_and_how_to_go_on(cnn):
    command = ["tune", cnn[0], "-o", "t.db", "--trials", 6]
    hone(*command)
    assert re.search(r"finished.*after 6 trials.*--again", hone(*command).stdout, re.DOTALL)
    assert len(stored_ids()) == 6
    hone(*command, "--again")
    assert len(stored_ids()) == 12


def test_time_spent_before_sigterm_counts_against_the_budget(cnn):
    command = ["tune", cnn[0], "-o", "t.db", "--time-budget", "1h"]
    with start(*command) as job:
        await_round(job)
        job.send_signal(signal.SIGTERM)
        assert "the same command resumes" in job.communicate(timeout=120)[0]
    assert job.returncode == 0
    edit_job(spent_seconds=3598)
    assert "Resuming" in hone(*command).stderr
    assert hone_json("status", "t.db")["jobs"][0]["state"] == "finished"


def test_until_takes_the_next_such_time_and_ends_the_job(cnn):
    end = (datetime.now() + timedelta(seconds=8)).replace(microsecond=0)
    command = ["tune", cnn[0], "-o", "t.db", "--until", f"{end:%H:%M:%S}"]
    hone(*command)
    [state] = hone_json("status", "t.db")["jobs"]
    assert (state["state"], state["budget"]["deadline"]) == ("finished", end.timestamp())
    assert "finished" in hone(*command).stdout

    earlier = datetime.now() - timedelta(minutes=5)
    hone("tune", cnn[0], "-o", "u.db", "--until", f"{earlier:%H:%M}", "--trials", 4)
    deadline = hone_json("status", "u.db")["jobs"][0]["budget"]["deadline"]
    assert 22 < (deadline - time.time()) / 3600 < 25
    assert "time of day" in hone("tune", cnn[0], "-o", "u.db", "--until", "25:00", status=2).stderr


def test_a_broken_set_up_fails_before_any_tuning(cnn, monkeypatch):
    command = ["tune", cnn[0], "-o", "t.db", "--time-budget", "8h"]
    lonely = subprocess.run([shutil.copy(HONE, "./hone"), *command], capture_output=True, text=True)
    assert re.search("smoke trial failed: cannot start .*hone-worker", lonely.stderr)
    monkeypatch.setenv("PATH", "/nowhere")
    assert "smoke trial failed: cannot start cc" in error_of(*command)
    assert not Path("t.db").exists()


def test_a_job_whose_every_trial_exceeds_the_memory_cap_is_an_error():
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = save_model("m.onnx", [node], {"x": [1, 4096]}, {"w": floats(4096, 4096)})
    command = ["tune", model, "-o", "t.db", "--target", "llvm -num-cores=1", "--trials", 3]
    error = error_of(*command, "--worker-memory", "48M")
    assert re.search("no trial was valid.*cap of 48 MiB", error)
    hone("report", "t.db", "-o", "r.html")
    assert re.search(r"<td>rejected</td><td[^>]*>3</td>.*cap of 48 MiB", Path("r.html").read_text())
    hone(*command)
    assert hone_json("db", "stats", "t.db")["outcomes"] == {"rejected": 3, "timed": 3}


def test_a_full_disk_stops_the_job_cleanly_and_it_resumes(cnn):
    command = ["tune", cnn[0], "-o", "t.db", "--trials", 150]

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))

    with start(*command, preexec_fn=limit_file_size) as job:
        summary, log = job.communicate(timeout=300)
    assert job.returncode == 4
    assert re.search("t.db: .*free some space.*resumes", log)
    assert 0 < reported_trials(summary) == hone_json("db", "check", "t.db")["trials"] < 150
    hone(*command)
    assert len(stored_ids()) == 150


def test_the_report_is_one_page_in_which_names_stay_text(cnn, monkeypatch):
    monkeypatch.setenv("HONE_HOST", "<script>alert(1)</script>")
    model = shutil.copy(cnn[0], "<img src=x>.onnx")
    hone("tune", model, "-o", "t.db", "--trials", 20)
    hone("report", "t.db", "-o", "r.html")
    page = Path("r.html").read_text()
    assert not re.search("<script|<img|https?:", page)
    assert "&#60;img src=x&#62;.onnx" in page
    assert page.count('class="line"') == 1
    assert sum(map(float, re.findall(r"--share:([\d.]+)%", page))) == pytest.approx(100, abs=0.3)
    for record in hone_json("db", "list", "t.db")["records"]:
        assert f"<pre>{record['trace']}</pre>" in page
    assert len(re.findall(r"Loop nest</h4><pre>[^<]*\bfor\b", page)) == 4
    assert "would overwrite" in error_of("report", "t.db", "-o", "t.db")
