"""Shards, and a real Ray cluster on loopback."""

import os
import signal
import subprocess
import sys

import hone as api
import pytest
from budgets import error_on, save_network, save_samples
from conftest import (
    HONE,
    ROOT,
    assert_close,
    error_of,
    hone,
    hone_json,
    reference,
    rows_of,
    run_package,
)
from local_ray import local_cluster

pytestmark = pytest.mark.slow

TARGET = "llvm -num-cores=1"


def assert_whole(database, trials, cnn):
    model, inputs = cnn
    counts = (
        "SELECT count(*), count(DISTINCT workload || code_hash), sum(outcome = 'timed') FROM trials"
    )
    assert rows_of(database, counts) == [(trials, trials, trials)]
    hone("db", "check", database)
    hone(
        "compile",
        model,
        "--target",
        TARGET,
        "--tuning-records",
        database,
        "--require-tuned",
        "-o",
        "m.tar",
    )
    assert_close(run_package("m.tar", inputs), reference(model, inputs))


def listed(model, *flags):
    lines = hone("tune", model, "--tasks", "list", *flags).stdout.splitlines()[1:]
    return [int(line.split()[0]) for line in lines]


def test_three_shards_merge_into_a_whole(cnn, monkeypatch):
    for shard in (1, 2, 3):
        monkeypatch.setenv("HONE_HOST", f"node{shard}")
        hone(
            "tune",
            cnn[0],
            "--target",
            TARGET,
            "--shard",
            f"{shard}/3",
            "--trials",
            15,
            "-o",
            f"{shard}.db",
        )
    monkeypatch.delenv("HONE_HOST")
    assert "--require-tuned" in error_of(
        "compile", cnn[0], "--target", TARGET, "--tuning-records", "1.db", "--require-tuned"
    )
    hone("db", "merge", "1.db", "2.db", "3.db", "-o", "all.db")
    assert_whole("all.db", 45, cnn)
    assert rows_of(
        "all.db", "SELECT DISTINCT count(DISTINCT host) FROM trials GROUP BY workload"
    ) == [(1,)]


@pytest.mark.parametrize("numbers", [range(3), range(1, 4)])
def test_shards_cover_each_task_once_counted_from_0_or_1(cnn, numbers):
    shards = [listed(cnn[0], "--shard", f"{number}/3") for number in numbers]
    assert sorted(sum(shards, [])) == listed(cnn[0])
    assert [1] in shards, "the second convolution outweighs all the rest"


def test_a_shard_without_tasks_still_leaves_a_database(cnn):
    hone("tune", cnn[0], "--shard", "99/100", "-o", "t.db")
    assert hone_json("db", "merge", "t.db", "-o", "all.db")


@pytest.mark.parametrize("shard", ["4/3", "1/0", "-1/3", "2", "a/b", "/3", "1/2/3"])
def test_a_bad_shard_is_bad_usage(cnn, shard):
    assert "K/N" in hone("tune", cnn[0], f"--shard={shard}", "-o", "t.db", status=2).stderr


@pytest.fixture
def with_package(monkeypatch):
    monkeypatch.setenv("HONE_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "build/python"))


@pytest.fixture
def cluster(with_package):
    with local_cluster() as started:
        yield started


def test_a_job_outlives_the_node_that_confirms_its_winners(cnn, cluster, caplog):
    nodes = [cluster.add_node(host=host) for host in "ab"]
    tasks = api.extract_tasks(api.load(cnn[0]), TARGET)

    def kill_first(progress):
        if progress.trials > 80 and len(nodes) == 2:
            cluster.kill(nodes.pop(0))

    api.ray.tune(tasks, "t.db", address=cluster.address, trials=240, callback=kill_first)
    assert "lost node" in caplog.text
    assert hone_json("db", "stats", "t.db")["hosts"].keys() == {"a", "b"}
    assert hone_json("status", "t.db")["jobs"][0]["state"] == "finished"
    assert_whole("t.db", 240, cnn)


def test_the_command_resumes_after_ctrl_c_and_outlives_a_node(cnn, cluster):
    nodes = [cluster.add_node(host=host) for host in "ab"]
    command = ["tune", cnn[0], "-o", "t.db", "--ray", cluster.address, "--trials", "300"]
    error = error_of(*command, "--target", "llvm -num-cores=2")
    assert "no node of the cluster" in error and "offers only 1" in error
    assert not os.path.exists("t.db")

    def run(disturb):
        with subprocess.Popen(
            [HONE, *command, "--target", TARGET],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as job:
            rounds = (line for line in job.stdout if "sum of kernels" in line)
            for _ in range(8):
                next(rounds)
            disturb(job)
            output = job.stdout.read()
        assert job.returncode == 0, output
        return output

    assert "All is saved" in run(lambda job: job.send_signal(signal.SIGINT))
    assert "lost node" in run(lambda job: cluster.kill(nodes[1]))
    assert rows_of("t.db", "SELECT DISTINCT host FROM trials WHERE confirmed") == [("a",)]
    assert_whole("t.db", 300, cnn)


def test_a_missing_cluster_or_package_is_named(cnn, with_package, monkeypatch):
    command = ["tune", cnn[0], "-o", "t.db", "--ray"]
    assert "cannot reach Ray at '127.0.0.1:1'" in error_of(*command, "127.0.0.1:1")
    assert "starts no Ray cluster" in error_of(*command, "local")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    assert "cannot reach Ray at '127.0.0.1:1'" in error_of(*command, "auto")
    monkeypatch.delenv("PYTHONPATH")
    assert "ray extra" in error_of(*command, "127.0.0.1:1")


def test_a_fleet_serves_an_error_budget(cluster):
    cluster.add_node(host="a")
    model = api.load(save_network())
    budget = {"max_error": 5e-2, "sample_inputs": save_samples()}
    api.ray.tune(
        api.extract_tasks(model, TARGET), "t.db", address=cluster.address, trials=16, **budget
    )
    api.compile(model, TARGET, database="t.db", max_error=5e-2, require_tuned=True).save("m.tar")
    assert error_on("m.tar", "m.onnx", seed=100) <= 1.25 * 5e-2
