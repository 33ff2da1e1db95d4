"""hone.InferenceSession, against ONNX Runtime's."""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hone
import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import ROOT, assert_close, floats, reference, save_model
from text_models import ints, model_of

DENSE = """g (float[batch, length, 16] x) => (float[batch, length, 8] y, float[batch, ?, 8] z) {
  y = MatMul(x, w)
  z = Relu(y)
}"""


def packages():
    return sorted(Path(os.environ["HONE_CACHE_DIR"]).glob("*/*.tar"))


def assert_runs_alike(session, model, feed):
    assert_close(session.run(None, feed), reference(model, feed))


@pytest.fixture
def dense():
    return model_of(DENSE, w=floats(16, 8))


def test_it_takes_the_arguments_and_gives_the_answers_of_onnx_runtime(dense):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    feed = {"x": floats(2, 5, 16)}
    for source in (dense, Path(dense).read_bytes()):
        ours, theirs = (
            engine.InferenceSession(
                source, sess_options=options, providers=["CPUExecutionProvider"]
            )
            for engine in (hone, onnxruntime)
        )
        for ports in (lambda s: s.get_inputs(), lambda s: s.get_outputs()[:1]):
            mine, wanted = ([(p.name, p.type, p.shape) for p in ports(s)] for s in (ours, theirs))
            assert mine == wanted
        for names in (None, [], ["z"], ["z", "y"]):
            assert_close(ours.run(names, feed), theirs.run(names, feed))
    for message, names, wrong in [
        ("no output 'q'", ["q"], feed),
        (r"inputs are \['x'\]", None, {"w": 1}),
        (r"shape \(2, 5, 3\), but the model takes", None, {"x": floats(2, 5, 3)}),
    ]:
        with pytest.raises(hone.Error, match=message):
            ours.run(names, wrong)


def test_ranges_widen_only_when_a_shape_falls_outside(dense):
    session = hone.InferenceSession(dense)
    for shape, built in [((1, 7), 1), ((1, 300), 1), ((3, 2), 2), ((16, 512), 2), ((1, 600), 3)]:
        assert_runs_alike(session, dense, {"x": floats(*shape, 16)})
        assert len(packages()) == built
    assert_runs_alike(hone.InferenceSession(dense), dense, {"x": floats(5, 9, 16)})
    assert len(packages()) == 3


def test_a_model_that_refuses_ranges_gets_a_package_for_each_shape():
    model = model_of("g (float[1, n, 1] x) => (y) { y = DFT(x) }")
    session = hone.InferenceSession(model)
    for length in (8, 12, 8, 6, 12):
        assert_runs_alike(session, model, {"x": floats(1, length, 1)})


def test_a_model_that_refuses_short_inputs_gets_room_above():
    text = "g (float[n] x) => (y) { head = Slice(x, zero, four)  y = Mul(head, w) }"
    model = model_of(text, zero=ints(0), four=ints(4), w=floats(4))
    session = hone.InferenceSession(model)
    assert_runs_alike(session, model, {"x": floats(8)})
    built = packages()
    for length in (9, 500):
        assert_runs_alike(session, model, {"x": floats(length)})
    assert packages() == built


def test_what_ranges_refuse_in_a_run_is_tried_with_fixed_shapes():
    model = model_of("g (float[n] a, float[m] b) => (y) { y = Add(a, b) }")
    session = hone.InferenceSession(model)
    for n, m in [(3, 3), (3, 1), (5, 5), (3, 1)]:
        assert_runs_alike(session, model, {"a": floats(n), "b": floats(m)})
    assert len(packages()) == 2
    with pytest.raises(hone.Error, match="Add"):
        session.run(None, {"a": floats(3), "b": floats(2)})

    model = model_of(
        """g (float[n] x, bool c) => (y) { y = If(c) <
      then_branch = t () => (a) { a = Mul(x, w) }, else_branch = e () => (b) { b = Neg(x) }> }""",
        w=floats(4),
    )
    session = hone.InferenceSession(model)
    for length, taken in [(7, False), (4, True)]:
        assert_runs_alike(session, model, {"x": floats(length), "c": np.array(taken)})


def test_a_question_mark_is_no_name():
    model = save_model("m.onnx", [onnx.helper.make_node("Neg", ["x"], ["y"])], {"x": [2, "?", "?"]})
    session = hone.InferenceSession(model)
    for shape in [(2, 3, 4), (2, 9, 9)]:
        assert_runs_alike(session, model, {"x": floats(*shape)})
    assert len(packages()) == 1


def test_axes_of_one_name_may_differ_and_a_rank_may_be_open():
    model = model_of("g (float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }")
    assert_runs_alike(hone.InferenceSession(model), model, {"a": floats(2), "b": floats(3)})
    model = model_of("g (float[] x) => (y) { y = Relu(x) }")
    assert_runs_alike(hone.InferenceSession(model), model, {"x": floats(2, 3)})


def test_a_bound_on_data_grows_and_a_bad_index_is_refused():
    text = "g (int64 n, int64[1] at) => (y, z) { y = Range(zero, n, one)  z = Gather(table, at) }"
    model = model_of(text, zero=np.int64(0), one=np.int64(1), table=floats(4))
    session = hone.InferenceSession(model)
    for n in (5, 10_000):
        assert_runs_alike(session, model, {"n": np.array(n), "at": np.array([1])})
    with pytest.raises(hone.Error, match="out of range"):
        session.run(None, {"n": np.array(1), "at": np.array([4])})


def test_a_damaged_package_is_built_again(dense):
    feed = {"x": floats(1, 3, 16)}
    assert_runs_alike(hone.InferenceSession(dense), dense, feed)
    (package,) = packages()
    package.write_bytes(package.read_bytes()[:5000])
    assert_runs_alike(hone.InferenceSession(dense), dense, feed)


def test_it_works_without_a_cache(dense, monkeypatch, caplog):
    monkeypatch.setenv("HONE_CACHE_DIR", f"{dense}/below-a-file")
    assert_runs_alike(hone.InferenceSession(dense), dense, {"x": floats(1, 3, 16)})
    assert "set HONE_CACHE_DIR" in caplog.text


def test_processes_that_start_together_compile_once(dense):
    script = """if True:
        import logging, hone, numpy as np
        logging.basicConfig(level="INFO")
        print(hone.InferenceSession("m.onnx").run(["y"], {"x": np.ones((1, 2, 16), "f")})[0].sum())
    """

    def start(_):
        environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
        command = [sys.executable, "-c", script]
        return subprocess.run(command, capture_output=True, text=True, env=environment, check=True)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(start, range(3)))
    assert [float(one.stdout) for one in results] == pytest.approx(
        [2 * floats(16, 8).sum()] * 3, 1e-4
    )
    assert sum("tasks tuned" in one.stderr for one in results) == 1


def test_threads_share_a_session_while_it_widens(dense):
    session = hone.InferenceSession(dense)
    feeds = [{"x": floats(1 + number % 3, 1 + 40 * number, 16)} for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda feed: assert_runs_alike(session, dense, feed), feeds))


def test_tuning_gives_this_session_and_later_ones_its_records(dense, caplog):
    caplog.set_level("INFO", "hone")
    feeds = [{"x": floats(1, length, 16)} for length in (3, 30)]
    session = hone.InferenceSession(dense, database="t.db")
    session.tune(feeds, trials=12)
    assert "0 default" in caplog.records[-1].message
    caplog.clear()
    for one in (session, hone.InferenceSession(dense, database="t.db")):
        assert_runs_alike(one, dense, feeds[0])
    assert not caplog.records, "nothing is compiled again"


def test_records_outlive_the_cache(dense, caplog):
    caplog.set_level("INFO", "hone")
    feed = {"x": floats(1, 3, 16)}
    hone.InferenceSession(dense).tune([feed], trials=12)
    shutil.rmtree(os.environ["HONE_CACHE_DIR"])
    caplog.clear()
    assert_runs_alike(hone.InferenceSession(dense), dense, feed)
    assert "0 default" in caplog.records[-1].message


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
    hone.InferenceSession(dense)
    assert not any(path.exists() for path in stranded)
    for name in names:
        moved = Path(os.environ["XDG_DATA_HOME"], f"hone/sessions/{name}.db")
        assert hone.Database(moved).record_count() == records > 0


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
    assert "exact until session.tune()" in caplog.text
    caplog.clear()
    session.tune(feeds, trials=8)
    assert "exact until" not in caplog.text
    (got,), (wanted,) = session.run(None, feeds[0]), reference(model, feeds[0])
    assert np.linalg.norm(got - wanted) <= 1e-2 * np.linalg.norm(wanted)


def test_short_attention_keeps_its_tiles(caplog):
    text = """g (float[batch, n, 384] x, float[batch, 1, 1, n] mask) => (y) {
      heads = Reshape(x, split)
      rows = Transpose<perm = [0, 2, 1, 3]>(heads)
      columns = Transpose<perm = [0, 2, 3, 1]>(heads)
      scores = MatMul(rows, columns)
      scaled = Div(scores, root)
      masked = Add(scaled, mask)
      weights = Softmax(masked)
      y = MatMul(weights, rows)
    }"""
    model = model_of(text, split=np.array([0, 0, 12, 32]), root=np.float32(32**0.5))
    feed = {"x": floats(1, 7, 384), "mask": floats(1, 1, 1, 7)}
    assert_runs_alike(hone.InferenceSession(model), model, feed)
    assert "plain, slow loops" not in caplog.text
