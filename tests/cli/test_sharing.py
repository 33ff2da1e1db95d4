import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import hone as api
import onnx
import pytest
from conftest import (
    HONE,
    ROOT,
    assert_matches_reference,
    error_of,
    hone,
    hone_json,
    rows_of,
)
from onnx import numpy_helper

pytestmark = pytest.mark.slow

FIXTURES = ROOT / "tests/fixtures"
ONE_CORE = ["--target", "llvm -num-cores=1"]


@pytest.fixture
def tuned(cnn):
    hone("tune", cnn[0], "-o", "t.db", "--trials", 16)
    return cnn


def report_of(*args):
    hone("compile", *args, "--report", "r.json")
    return json.loads(Path("r.json").read_text())


def content_of(database):
    hone("db", "export", database, "-o", "content.jsonl")
    return Path("content.jsonl").read_text()


def test_merge_and_export_keep_everything_in_any_order(tuned, monkeypatch):
    monkeypatch.setenv("HONE_HOST", "second")
    hone("tune", tuned[0], "-o", "u.db", "--trials", 8)
    for order in ("tu", "ut", "tut"):
        hone("db", "merge", *(f"{source}.db" for source in order), "-o", f"{order}.db")
    assert content_of("tu.db") == content_of("ut.db") == content_of("tut.db")
    hone("db", "import", "content.jsonl", "-o", "back.db")
    trials = "SELECT fingerprint, trace, seconds, speedup, samples, features, host FROM trials"
    everything = sorted(rows_of("t.db", trials) + rows_of("u.db", trials))
    assert sorted(rows_of("back.db", trials)) == everything
    assert len(hone_json("status", "back.db", "--all")["jobs"]) == 2
    assert hone_json("db", "stats", "back.db")["hosts"]["second"] == 8


def test_a_snapshot_and_a_pruned_file_build_the_same_package(tuned):
    hone("compile", tuned[0], "--tuning-records", "t.db", "-o", "whole.tar")
    assert hone_json("db", "export", "t.db", "-o", "best.db", "--best", 1)["records"] == 4
    assert "--force" in error_of("db", "export", "t.db", "-o", "best.db")
    assert hone_json("db", "prune", "t.db", "--keep", 1)["deleted"] == 12
    for database in ("best.db", "t.db"):
        hone("compile", tuned[0], "--tuning-records", database)
        assert Path("module.tar").read_bytes() == Path("whole.tar").read_bytes()


def test_reading_needs_no_write_access_and_leaves_no_side_file(tuned):
    os.mkdir("shelf")
    shelved = Path(shutil.copy("t.db", "shelf"))
    shelved.chmod(0o444)
    shelved.parent.chmod(0o555)
    before = shelved.parent.stat().st_mtime_ns, shelved.stat().st_mtime_ns
    # Without these capabilities, permissions bind root too.
    bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    hone_bound = [*bound, HONE] if os.geteuid() == 0 else [HONE]
    for command in (
        ["compile", tuned[0], "--tuning-records", shelved, "--require-tuned"],
        ["db", "merge", shelved, "-o", "copy.db"],
        ["db", "check", shelved],
        ["status", shelved],
    ):
        subprocess.run([*hone_bound, *command], check=True)
    assert (shelved.parent.stat().st_mtime_ns, shelved.stat().st_mtime_ns) == before
    shelved.parent.chmod(0o755)


def test_check_finds_an_edited_record_and_compile_passes_over_it(tuned):
    assert hone_json("db", "check", "t.db")["problems"] == []
    rows_of(
        "t.db", "UPDATE trials SET trace = 'unroll x 9 9', speedup = 9, confirmed = 1 WHERE id = 9"
    )
    problems = json.loads(hone("db", "check", "t.db", "--json", status=4).stdout)["problems"]
    assert ["was changed" in problems[0], "does not replay" in problems[1]] == [True, True]
    report = report_of(tuned[0], "--tuning-records", "t.db", "--require-tuned")
    assert "is passed over" in report["warnings"][0]


def test_a_damaged_source_leaves_the_destination_as_it_was(tuned):
    whole = Path("t.db").read_bytes()
    Path("cut.db").write_bytes(whole[: len(whole) // 2])
    for command in (["db", "merge", "cut.db", "-o", "t.db"], ["tune", tuned[0], "-o", "cut.db"]):
        assert "cut.db: " in error_of(*command)
    assert Path("t.db").read_bytes() == whole
    assert Path("cut.db").read_bytes() == whole[: len(whole) // 2]
    assert "is a database" in error_of("compile", tuned[0], "-o", "t.db")


def test_revalidation_needs_no_model_and_makes_the_records_this_hosts(tuned, monkeypatch):
    assert hone_json("db", "revalidate", "t.db")["current"] == 4
    monkeypatch.setenv("HONE_HOST", "new")
    assert hone_json("db", "revalidate", "t.db")["revalidated"] == 4
    tasks = report_of(tuned[0], "--tuning-records", "t.db")["tasks"]
    assert {task["record"]["host"] for task in tasks} == {"new"}
    hone("db", "revalidate", "t.db", *ONE_CORE)
    assert_matches_reference(*tuned, "--tuning-records", "t.db", "--require-tuned", *ONE_CORE)


def test_records_of_an_older_code_generator_apply_with_a_warning_until_revalidated(tuned):
    rows_of("t.db", "UPDATE trials SET codegen_version = 0")
    assert "revalidate" in hone("compile", tuned[0], "--tuning-records", "t.db").stderr
    hone("db", "revalidate", "t.db")
    assert hone("compile", tuned[0], "--tuning-records", "t.db").stderr == ""


def test_diff_gives_the_change_in_milliseconds(cnn):
    hone("tune", cnn[0], "-o", "a.db", "--trials", 4)
    shutil.copy("a.db", "b.db")
    first_task = api.extract_tasks(api.load(cnn[0]))[:1]
    api.tune_tasks(first_task, "plain.db", trials=2, space=lambda schedule: None)
    (_, default_hash), plain = rows_of(
        "plain.db", "SELECT trace, code_hash FROM trials ORDER BY id"
    )
    slower = "trace = ?, code_hash = ?, speedup = 0.5, seconds = 2 * seconds"
    rows_of("b.db", f"UPDATE trials SET {slower} WHERE code_hash = ?", *plain, default_hash)
    changed_first = "SELECT seconds FROM trials ORDER BY code_hash != ?"
    times = [1e3 * row[0] for row in rows_of("a.db", changed_first, default_hash)]
    diff = hone_json("db", "diff", "a.db", "b.db", "--model", cnn[0])
    assert (diff["a_ms"], diff["change_ms"]) == pytest.approx((sum(times), times[0]))
    assert len(diff["changed"]) == 1
    assert set(diff["measured"]) == {"a_ms", "b_ms", "speedup"}
    assert hone_json("db", "diff", "a.db", "a.db", "--model", cnn[0])["change_ms"] == 0


def test_the_suggested_command_tunes_just_the_missing_tasks(cnn):
    model = shutil.copy(cnn[0], "my model.onnx")
    hone("tune", model, "-o", "t.db", "--tasks", "0,2", "--trials", 2, *ONE_CORE)
    report = report_of(model, "--tuning-records", "t.db", *ONE_CORE)
    assert [task["status"] for task in report["tasks"]] == ["exact", "default"] * 2
    assert report["tasks"][1]["nearest"]["name"] == report["tasks"][0]["name"]
    assert sum(task["estimated_share"] for task in report["tasks"]) == pytest.approx(1)
    hone(*shlex.split(report["tune_command"])[1:], "--trials", 2)
    assert report_of(model, "--tuning-records", "t.db", *ONE_CORE)["tuned"] == 4
    assert "has 4 tasks" in error_of("tune", model, "-o", "t.db", "--tasks", "4")


def test_a_transfer_is_announced_and_is_right(tuned):
    flags = ["--tuning-records", "t.db", "--pass-config", "relay.FuseOps.link_params=1"]
    assert "transferred: the nearest record" in hone("compile", tuned[0], *flags).stdout
    assert_matches_reference(*tuned, *flags)


def test_retrained_weights_and_renamed_nodes_keep_full_coverage(tuned):
    model = onnx.load(tuned[0])
    for number, node in enumerate(model.graph.node):
        node.name = f"renamed {number}"
        for names in (node.input, node.output):
            names[:] = [name if name in "xy" else f"new/{name}" for name in names]
    for weight in model.graph.initializer:
        retrained = 0.5 - numpy_helper.to_array(weight)
        weight.CopyFrom(numpy_helper.from_array(retrained, f"new/{weight.name}"))
    onnx.save(model, "new.onnx")
    assert_matches_reference("new.onnx", tuned[1], "--tuning-records", "t.db", "--require-tuned")


@pytest.mark.parametrize("link", [0, 1])
def test_a_lock_gives_the_same_bytes_in_another_folder(tuned, monkeypatch, link):
    flags = ["--pass-config", f"relay.FuseOps.link_params={link}"]
    hone("compile", tuned[0], "--tuning-records", "t.db", "--write-lock", "m.lock", *flags)
    first = Path("module.tar").read_bytes()
    best = {record["id"] for record in hone_json("db", "list", "t.db")["records"]}
    os.mkdir("else where")
    shutil.copy(tuned[0], "else where/other.onnx")
    windows_text = Path("m.lock").read_text().replace("\n", "\r\n")
    monkeypatch.chdir("else where")
    Path("pinned").write_bytes(windows_text.encode("utf-8-sig"))
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    monkeypatch.setenv("HONE_HOST", "builder")
    hone("compile", "other.onnx", "--lock", "pinned", "-o", "p.tar", *flags)
    assert Path("p.tar").read_bytes() == first
    listing = hone("inspect", "p.tar").stdout
    assert all(f"record {record}" in listing for record in best)


def test_a_lock_that_does_not_fit_is_an_error(cnn):
    hone("compile", cnn[0], "--write-lock", "m.lock", *ONE_CORE)
    whole = Path("m.lock").read_text()
    command = ["compile", cnn[0], "--lock", "m.lock"]
    assert "is for --target" in error_of(*command, "--target", "llvm -num-cores=3")
    assert "--require-tuned" in error_of(*command, "--require-tuned")
    for text, cause in {
        whole.replace('"workload": "', '"workload": "0', 1): "has no schedule for conv",
        whole.replace('"vectorize ', '"vectorise ', 1): "does not replay",
        whole.replace('"hone_lock": 2', '"hone_lock": 3'): "upgrade hone",
        whole[:200]: "damaged",
        "{}": "no lock file",
    }.items():
        Path("m.lock").write_text(text)
        assert cause in error_of(*command)
