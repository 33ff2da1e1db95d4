"""A user's own schedules, search spaces and cost models."""

import threading

import hone
import pytest
from conftest import assert_close, floats, rows_of, run_package, save_model
from conftest import hone as command
from onnx import helper

X, W = floats(24, 40), floats(40, 32)


@pytest.fixture
def model():
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Neg", ["p"], ["y"])]
    return hone.load(save_model("m.onnx", nodes, {"x": X}, {"w": W}))


@pytest.fixture
def task(model):
    (only,) = hone.extract_tasks(model)
    return only


def tiles(s):
    product, output = s.stages[-2:]
    i, j = s.get_loops(output)
    i0, i1 = s.split(i, s.sample_perfect_tile(i, 2, max_innermost_factor=6))
    j0, j1 = s.split(j, [None, s.sample_categorical([8, 5, 16, 32], "width")])
    s.reorder(i0, j0, i1, j1)
    s.parallel(i0)
    s.vectorize(j1)
    s.compute_at(product, j0)
    row, column, k = s.get_loops(product)
    if s.sample_categorical(["inner", "outer"]) == "outer":
        s.reorder(k, row, column)
        s.vectorize(column)


@pytest.mark.parametrize("seed", [None, 1, 2, 3, 4])
def test_a_schedule_is_built_as_it_is_printed(model, task, seed):
    schedule = hone.Schedule(task, seed)
    tiles(schedule)
    assert "choose own.width" in schedule.trace and "parallel" in str(schedule)
    replayed = hone.Schedule(task)
    replayed.apply(schedule.trace)
    assert str(replayed) == str(schedule) != str(hone.Schedule(task))
    assert_close(hone.compile(model, schedules=[schedule]).run({"x": X}), [-(X @ W)])


def test_the_rewriting_steps_keep_the_result(model, task):
    s = hone.Schedule(task)
    product = s.stage("matmul")
    _, column, k = s.get_loops(product)
    packed = s.cache_read(product, 1, last=column)
    assert packed.is_constant and packed.name in s.stage("matmul").reads
    s.set_layout(packed, 8)
    shares = s.rshare(k, 16)
    partial = s.rfactor(s.get_loops(shares)[-1], 4)
    assert partial.shape == (3, 24, 32, 4)
    s.permute(shares, [1, 0, 2])
    s.compute_inline(s.cache_write(s.stages[-1]))
    s.unroll(s.split(s.fuse(*s.get_loops(s.stages[-1])), [None, 2, 1, 3])[-1])
    s.compute_at(product, s.sample_compute_location(product))
    assert_close(hone.compile(model, schedules=[s]).run({"x": X}), [-(X @ W)])


def test_an_illegal_step_says_why_and_changes_nothing(task):
    s = hone.Schedule(task)
    i, j, k = s.get_loops("matmul")
    outer, inner = s.split(j, [None, 4])
    assert (s.extent(outer), s.extent(inner)) == (8, 4)
    before = s.trace
    for message, step in [
        ("cannot be parallel; rfactor it first", lambda: s.parallel(k)),
        ("from coarse to fine", lambda: s.reorder(inner, outer)),
        ("distinct loops", lambda: s.reorder(i, i)),
        ("the stages are", lambda: s.stage("conv")),
        ("positive factors", lambda: s.split(i, [4, None])),
        ("no such primitive", lambda: s.apply("unroll matmul 0 1\nshuffle matmul")),
        ("cannot be parallel", lambda: s.apply("unroll matmul 0 1\nparallel matmul 2 1")),
    ]:
        with pytest.raises(hone.Error, match=message):
            step()
    assert s.trace == before


def test_a_space_alone_gives_ordinary_records(task):
    trials, threads = [], set()

    def space(s):
        threads.add(threading.get_ident())
        tiles(s)

    hone.tune_tasks([task], "t.db", trials=13, space=space, on_trial=trials.append)
    assert threads == {threading.get_ident()}
    assert [("choose own." in trial.trace) for trial in trials] == [False] + [True] * 12
    assert {trial.outcome for trial in trials} == {"timed"}
    stored = {trace for (trace,) in rows_of("t.db", "SELECT trace FROM trials")}
    assert stored == {trial.trace for trial in trials}
    # Whichever was fastest, make one of the space the record.
    rows_of("t.db", "DELETE FROM trials WHERE trace != ?", trials[1].trace)
    rows_of("t.db", "UPDATE trials SET confirmed = 1")
    command("compile", "m.onnx", "--tuning-records", "t.db", "--require-tuned", "-o", "m.tar")
    assert_close(run_package("m.tar", {"x": X}), [-(X @ W)])


class PrefersWidth:
    def __init__(self):
        self.learned = []

    def predict(self, candidates):
        assert all(one.features and one.estimated_cycles > 0 for one in candidates)
        return [1 if "own.width 5" in one.trace else 1000 for one in candidates]

    def update(self, trial):
        self.learned.append(trial)


def test_a_cost_model_steers_the_search(task):
    costs = PrefersWidth()
    hone.tune_tasks([task], "t.db", trials=13, space=tiles, cost_model=costs)
    # A quarter of the space has vectors of five, and no other ranking would favour those.
    assert sum("own.width 5" in trial.trace for trial in costs.learned) >= 7


def test_a_space_is_searched_beside_the_rules(task):
    trials = []
    hone.tune_tasks(
        [task], "t.db", trials=25, space=tiles, builtin_rules=True, on_trial=trials.append
    )
    assert {"own_space 1" in trial.trace for trial in trials[1:]} == {False, True}


def test_a_space_without_a_legal_schedule_is_an_error(task):
    with pytest.raises(hone.Error, match="no legal schedule for matmul.*cannot be parallel"):
        hone.tune_tasks([task], "t.db", space=lambda s: s.parallel(s.get_loops("matmul")[2]))


def test_an_exception_ends_the_job_with_its_trials_stored(task):
    trials = []

    def space(s):
        tiles(s)
        return 1 / (len(trials) < 2)

    with pytest.raises(ZeroDivisionError):
        hone.tune_tasks([task], "t.db", trials=100, space=space, on_trial=trials.append)
    assert hone.Database("t.db").record_count() == len(trials) > 1

    class Broken(PrefersWidth):
        def predict(self, candidates):
            return [0] * len(candidates)

    with pytest.raises(ValueError, match="positive"):
        hone.tune_tasks([task], "u.db", trials=13, cost_model=Broken())
