"""The records and the budgets of sessions."""

import hashlib
import os
import resource
import shutil
from pathlib import Path

import hone
import numpy as np
import pytest
from conftest import HONE, ROOT, floats, reference
from conftest import hone as command
from releases import BUILDS, inputs_and_answer, needs_avx2
from scripted_worker import runner_of
from sessions import assert_runs_alike, dense_model, stalls
from text_models import model_of


@pytest.fixture
def dense():
    return dense_model()


def test_tuning_gives_this_session_and_later_ones_its_records(dense, caplog):
    caplog.set_level("INFO", "hone")
    feeds = [{"x": floats(1, length, 16)} for length in (3, 30)]
    session = hone.InferenceSession(dense, database="t.db")
    session.tune(feeds, trials=12)
    assert "0 transferred, 0 default" in caplog.records[-1].message
    for one in (session, hone.InferenceSession(dense, database="t.db")):
        assert stalls(one, dense, feeds) == [0, 0]


def settle(session, model, feed, caplog):
    """What the session says of the build that it ends up with."""
    caplog.set_level("INFO", "hone")
    assert_runs_alike(session, model, feed)
    session.wait()
    return caplog.records[-1].message


def test_records_outlive_the_cache(dense, caplog):
    feed = {"x": floats(1, 3, 16)}
    hone.InferenceSession(dense).tune([feed], trials=12)
    shutil.rmtree(os.environ["HONE_CACHE_DIR"])
    assert "0 transferred, 0 default" in settle(hone.InferenceSession(dense), dense, feed, caplog)


def test_a_session_takes_the_ranges_that_the_command_has_tuned(dense, caplog):
    ranges = ["--dim", "batch=1..3", "--dim", "length=5..20"]
    command("tune", dense, *ranges, "-o", "t.db", "--trials", 12)
    session = hone.InferenceSession(dense, database="t.db")
    assert "0 transferred, 0 default" in settle(session, dense, {"x": floats(2, 9, 16)}, caplog)


def test_records_serve_other_numbers_of_threads(caplog):
    model = model_of("g (float[64, 256] x) => (y) { y = MatMul(x, w) }", w=floats(256, 256))
    feed = {"x": floats(64, 256)}
    hone.InferenceSession(model, hone.SessionOptions(1)).tune([feed], trials=1)
    caplog.set_level("INFO", "hone")
    assert_runs_alike(hone.InferenceSession(model, hone.SessionOptions(2)), model, feed)
    assert "1 transferred" in caplog.records[-1].message


def test_records_in_a_cache_move_to_the_data_folder(dense):
    released = ROOT / "tests/fixtures/release-0.2/tuning.db"
    names = [
        hashlib.sha256(content).hexdigest()[:32] for content in (Path(dense).read_bytes(), b"")
    ]
    stranded = [Path(os.environ["HONE_CACHE_DIR"], name, "tuning.db") for name in names]
    for path in stranded:
        path.parent.mkdir(parents=True)
        shutil.copyfile(released, path)
    records = hone.Database(stranded[0]).record_count()
    own = os.fsdecode(hone.InferenceSession(dense)._engine.database())
    assert not any(path.exists() for path in stranded)
    others = Path(os.environ["XDG_DATA_HOME"], f"hone/sessions/0.2-{names[1]}.db")
    assert hone.Database(own).record_count() == hone.Database(others).record_count() == records > 0


@needs_avx2
def test_a_plan_of_a_job_that_stored_no_extents_applies():
    build = BUILDS["release-0.2/plan"]
    feed, (wanted,) = inputs_and_answer(build.model)
    session = hone.InferenceSession(build.model, database=build.database, max_error=0.05)
    (got,) = session.run(None, feed)
    assert 1e-4 < np.linalg.norm(got - wanted) / np.linalg.norm(wanted) < 0.05


def test_a_full_disk_leaves_nothing_that_stops_a_session():
    model, feed = model_of("g (float[4] x) => (y) { y = Neg(x) }"), {"x": floats(4)}
    session, before = hone.InferenceSession(model), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        with pytest.raises(hone.Error):
            session.tune([feed], trials=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    for one in (session, hone.InferenceSession(model)):
        assert_runs_alike(one, model, feed)


def test_a_folder_of_samples_is_read_as_the_command_reads_it(dense):
    folder = Path("samples")
    folder.mkdir()
    session = hone.InferenceSession(dense, database="t.db")
    with pytest.raises(hone.Error, match=r"samples: there is no \.npz file"):
        session.tune(folder, trials=2)
    (folder / "._RUN.NPZ").write_bytes(b"left by macOS")
    (folder / "RUN.NPZ").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(hone.Error, match=r"samples/RUN\.NPZ: .*save the run again"):
        session.tune(folder, trials=2)
    with (folder / "RUN.NPZ").open("wb") as file:
        np.savez(file, x=floats(1, 3, 16))
    session.tune(folder, trials=2)
    assert hone.Database("t.db").record_count() > 0


def test_only_a_budget_without_a_plan_is_passed_over(caplog):
    with pytest.raises(hone.Error, match="above 0 and below 1"):
        hone.InferenceSession("m.onnx", max_error=3)
    model = model_of("g (float[4] x) => (y) { y = Neg(x) }")
    with pytest.raises(hone.Error, match="notes.txt"):
        Path("notes.txt").write_text("not a database " * 100)
        hone.InferenceSession(model, database="notes.txt", max_error=1e-2)
    assert "exact until" not in caplog.text


def test_an_error_budget_applies_once_it_is_measured(caplog):
    model = model_of("g (float[32, 256] x) => (y) { y = MatMul(x, w) }", w=floats(256, 256))
    feeds = [{"x": floats(32, 256, seed=seed)} for seed in range(6)]
    session = hone.InferenceSession(model, max_error=1e-2)
    assert "exact until a job" in caplog.text
    caplog.clear()
    session.tune(feeds, trials=8)
    assert "exact until" not in caplog.text
    (got,), (wanted,) = session.run(None, feeds[0]), reference(model, feeds[0])
    assert np.linalg.norm(got - wanted) <= 1e-2 * np.linalg.norm(wanted)


def test_a_budget_holds_under_other_ranges_and_threads(caplog):
    text = "g (float[batch, n, 256] x) => (y) { a = MatMul(x, v)  b = Relu(a)  y = MatMul(b, w) }"
    model = model_of(text, v=floats(256, 256), w=floats(256, 256, seed=1))
    feeds = [{"x": floats(1, 64, 256, seed=seed)} for seed in range(6)]

    def error_on(session, feed):
        (got,), (wanted,) = session.run(None, feed), reference(model, feed)
        return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)

    tuned = hone.InferenceSession(model, hone.SessionOptions(1), max_error=5e-2, dims={"n": 64})
    tuned.tune(feeds, trials=8, runner=runner_of(HONE))
    measured = error_on(tuned, feeds[0])
    assert measured > 1e-5
    for session in (tuned, hone.InferenceSession(model, hone.SessionOptions(2), max_error=5e-2)):
        error = error_on(session, {"x": floats(3, 700, 256)})
        assert error == pytest.approx(measured, rel=0.2)
    assert "exact until" not in caplog.text


def test_recorded_runs_are_private_samples(dense, caplog):
    session = hone.InferenceSession(dense, record="runs")
    for length in range(1, 200):
        session.run(None, {"x": floats(1, length, 16)})
    files = list(Path("runs").iterdir())
    lengths = {np.load(path)["x"].shape[1] for path in files}
    assert len(lengths) == 64 and min(lengths) < 64 < max(lengths)
    assert {path.stat().st_mode & 0o77 for path in files} == {0}
    caplog.set_level("INFO", "hone")
    session.tune(trials=12)
    assert "0 default" in caplog.records[-1].message
