"""--max-error. The jobs get scripted times, under which narrower weights are faster."""

import json
import re
import shlex
import shutil
from pathlib import Path

import hone as api
import numpy as np
import pytest
from budgets import ONE_CORE, error_on, fronts_in, plan_of, sample, save_network, save_samples, tune
from conftest import HONE, error_of, hone, hone_json, reference, rows_of, run_package, save_model
from onnx import helper
from scripted_worker import runner_flags

UNSEEN = 100


def set_front(database, front):
    rows_of(database, "UPDATE recipes SET state = ?", json.dumps(front))


@pytest.fixture(scope="module")
def finished_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budget")
    samples = save_samples(folder / "samples")
    return folder, tune(save_network(folder / "m.onnx"), folder / "t.db", samples=samples)


@pytest.fixture
def summary(finished_job):
    """Of a job whose model, samples and database are in the current folder."""
    shutil.copytree(finished_job[0], ".", dirs_exist_ok=True)
    return finished_job[1]


def types_in(plan):
    return {option.split("-")[0] for option in plan["choices"].values()}


# Int8 errs by about 1e-2 in each of these layers, and int16 by 2e-4.
@pytest.mark.parametrize(("budget", "types"), [(5e-2, "int8"), (1e-3, "int16"), (1e-4, "float32")])
def test_one_job_serves_every_budget_up_to_its_own(summary, budget, types):
    plan = plan_of("m.onnx", "t.db", budget, "--require-tuned")
    assert types_in(plan) == {types}
    worst = max(error_on("module.tar", "m.onnx", seed) for seed in range(6))
    assert worst == pytest.approx(plan["error"], rel=0.03, abs=2e-6)
    assert worst <= budget
    assert error_on("module.tar", "m.onnx", UNSEEN) <= 1.25 * budget


def test_narrow_arithmetic_that_is_slower_is_not_chosen():
    tune(save_network(), "t.db", samples=save_samples(), byte_power=-1)
    assert types_in(plan_of("m.onnx", "t.db", 5e-2)) == {"float32"}


def test_a_budget_below_every_plan_gives_float32(summary):
    assert set(plan_of("m.onnx", "t.db", 1e-9)["choices"].values()) == {"float32"}
    hone("compile", "m.onnx", *ONE_CORE, "--tuning-records", "t.db", "-o", "exact.tar")
    assert Path("module.tar").read_bytes() == Path("exact.tar").read_bytes()


def test_the_summary_and_the_report_show_the_choices_and_the_front(summary):
    (front,) = fronts_in("t.db")
    assert (front["samples"], front["held_out"]) == (6, 2)
    hone("report", "t.db", "-o", "r.html")
    page = Path("r.html").read_text()
    for layer, option in zip(front["layers"], front["points"][-1]["options"], strict=True):
        assert [layer["site"], option] in [line.split()[:2] for line in summary.splitlines()]
        assert f"<td>{layer['name']}</td><td>{option}</td>" in page
    assert summary.count("x  #") == len(front["points"])
    # One plot has the times, and one the sizes.
    assert page.count("<circle") == 2 * (len(front["points"]) - 1)


def test_the_same_command_is_the_same_job_until_its_samples_change(summary):
    assert "nothing was measured" in tune("m.onnx", "t.db")
    np.savez("samples/more.npz", **sample(7))
    assert "on 7 samples" in tune("m.onnx", "t.db")
    assert plan_of("m.onnx", "t.db", 5e-2)["samples"] == 7


@pytest.mark.parametrize("copy", ["best.db", "all.jsonl"])
def test_plans_go_through_exports_and_merges(summary, copy):
    hone("db", "export", "t.db", "-o", copy)
    for _ in range(2):
        hone("db", "import", copy, "-o", "other.db")
    hone("db", "prune", "other.db", "--keep", 1)
    assert hone_json("db", "stats", "other.db")["fronts"] == 1
    assert plan_of("m.onnx", "other.db", 3e-3) == plan_of("m.onnx", "t.db", 3e-3)


def test_a_lock_pins_the_plan_and_its_weights(summary):
    plan = plan_of("m.onnx", "t.db", 5e-2, "--write-lock", "m.lock")
    hone("compile", "m.onnx", "--lock", "m.lock", "-o", "locked.tar")
    assert Path("locked.tar").read_bytes() == Path("module.tar").read_bytes()
    assert "measured again" in error_of("compile", save_network("n.onnx", 1), "--lock", "m.lock")
    tighter = ["--lock", "m.lock", "--max-error", plan["least_budget"] / 2]
    assert "--max-error" in error_of("compile", "m.onnx", *tighter)


def test_other_weights_keep_the_schedules_and_are_told_how_to_measure_again(summary):
    flags = [save_network("n.onnx", seed=1), *ONE_CORE, "--tuning-records", "t.db"]
    message = error_of("compile", *flags, "--max-error", 5e-2)
    assert "other weights" in message
    hone("compile", *flags, "--require-tuned")
    command = shlex.split(message.split("Run: hone ")[1].replace("FOLDER", "samples"))
    hone(*command, "--trials", 8)
    plan_of("n.onnx", "t.db", 5e-2)
    assert error_on("module.tar", "n.onnx", UNSEEN) <= 1.25 * 5e-2


def test_a_plan_builds_for_another_target_with_a_note(summary):
    target = ["--target", "llvm -num-cores=2", "--report", "other.json"]
    built = hone("compile", "m.onnx", *target, "--max-error", 1e-3, "--tuning-records", "t.db")
    assert "its times are from" in built.stdout + built.stderr
    assert 1e-5 < error_on("module.tar", "m.onnx", UNSEEN) <= 1.25e-3
    assert json.loads(Path("other.json").read_text())["plan"] == plan_of("m.onnx", "t.db", 1e-3)


def test_a_damaged_front_is_reported_and_never_applied(summary):
    (front,) = fronts_in("t.db")
    flags = ["m.onnx", *ONE_CORE, "--max-error", 1e-9, "--tuning-records", "t.db"]
    front["points"][0]["options"][0] = "int4"
    set_front("t.db", front)
    assert "the option 'int4', which it lacks" in error_of("compile", *flags)
    front["layers"][0]["site"] = "elsewhere"
    set_front("t.db", front)
    assert re.search("other layers.*Run: hone tune", error_of("compile", *flags))
    set_front("t.db", front | {"points": []})
    assert "has no plan" in error_of("compile", *flags)
    assert "1 recipes cannot be read" in hone("db", "check", "t.db", status=4).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "head",
    [
        [helper.make_node("ArgMax", ["scores"], ["y"], axis=1)],
        [helper.make_node("Cast", ["scores"], ["y"], to=3)],
    ],
    ids=["in_its_own_kernel", "fused_into_the_product"],
)
def test_an_integer_output_is_measured_on_its_floats(head):
    tune(save_network(head=head), "t.db", samples=save_samples())
    (front,) = fronts_in("t.db")
    point = front["points"][-1]
    assert point["error"] > 1e-3
    # The same choices on a model that ends in its scores show their error.
    tune(save_network("scores.onnx"), "scores.db")
    (other,) = fronts_in("scores.db")
    set_front("scores.db", other | {"points": [other["points"][0], point]})
    plan_of("scores.onnx", "scores.db", 5e-2)
    worst = max(error_on("module.tar", "scores.onnx", seed) for seed in range(6))
    assert point["error"] == pytest.approx(worst, rel=0.03, abs=2e-6)


def test_the_worst_output_counts_however_small_it_is():
    # The second output is the small difference of two large products, and so magnifies errors.
    rng = np.random.default_rng(0)
    first = rng.standard_normal((256, 256), np.float32)
    weights = {"w1": first, "w2": first + rng.standard_normal((256, 256), np.float32) / 100}
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"]),
        helper.make_node("MatMul", ["x", "w2"], ["b"]),
        helper.make_node("Sub", ["a", "b"], ["y"]),
    ]
    model = save_model("m.onnx", nodes, sample(0), weights, outputs=("a", "y"))
    tune(model, "t.db", samples=save_samples())
    assert "int16" in types_in(plan_of(model, "t.db", 5e-2))
    got, want = run_package("module.tar", sample(UNSEEN))[1], reference(model, sample(UNSEEN))[1]
    assert np.linalg.norm(got - want) <= 1.25 * 5e-2 * np.linalg.norm(want)


def test_a_model_without_products_is_told_so():
    model = save_model("m.onnx", [helper.make_node("Relu", ["x"], ["y"])], sample(0))
    flags = ["--max-error", 1e-2, "--sample-inputs", save_samples(), "--trials", 2]
    assert "changes nothing" in hone("tune", model, *ONE_CORE, *flags, "-o", "t.db").stderr
    assert plan_of(model, "t.db", 1e-2, "--require-tuned")["error"] == 0


@pytest.mark.slow
def test_a_long_job_tunes_every_option_and_chooses_again():
    flags = ["--max-error", 5e-2, "--sample-inputs", save_samples(), "--early-stopping", 1]
    hone("tune", save_network(), *ONE_CORE, *flags, "-o", "t.db")
    names = " ".join(name for (name,) in rows_of("t.db", "SELECT name FROM workloads"))
    assert all(option in names for option in (":int8", ":int16", "matmul+gelu:rough"))
    plan_of("m.onnx", "t.db", 5e-2, "--require-tuned")


@pytest.mark.slow
def test_shards_and_runners_serve_a_budget():
    model, samples = save_network(), save_samples()
    tune(model, "1.db", "--shard", "1/2", samples=samples)
    tune(model, "2.db", "--shard", "2/2")
    hone("db", "merge", "1.db", "2.db", "-o", "t.db")
    for budget in (5e-2, 1e-3):
        assert "float32" not in types_in(plan_of(model, "t.db", budget, "--require-tuned"))
        assert error_on("module.tar", model, UNSEEN) <= 1.25 * budget


def test_python_takes_arrays_as_samples():
    model = api.load(save_network())
    tasks = api.extract_tasks(model, ONE_CORE[1])
    with pytest.raises(api.Error, match="give both"):
        api.tune_tasks(tasks, "t.db", max_error=1e-2)
    budget = {"max_error": 3e-3, "sample_inputs": map(sample, range(6))}
    api.tune_tasks(tasks, "t.db", trials=12, runner=runner_flags(HONE)[1], **budget)
    api.compile(model, ONE_CORE[1], database="t.db", max_error=3e-3).save("python.tar")
    assert "float32" not in types_in(plan_of("m.onnx", "t.db", 3e-3))
    assert Path("python.tar").read_bytes() == Path("module.tar").read_bytes()
    with pytest.raises(api.Error, match="needs a measured plan"):
        api.compile(model, max_error=3e-3)
    api.compile(model, precision="int8").save("int8.tar")
    assert 3e-3 < error_on("int8.tar", "m.onnx", UNSEEN) < 5e-2


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (
            "tune --max-error 1e-2",
            'hone tune "m.onnx" --max-error 0.01 --sample-inputs FOLDER',
        ),
        ("tune --sample-inputs samples", "add --max-error"),
        ("tune --max-error 0 --sample-inputs samples", "above 0 and below 1"),
        ("tune --max-error nan --sample-inputs samples", "above 0 and below 1"),
        ("tune --max-error 1e-2 --sample-inputs nowhere", "nowhere: No such file"),
        ("tune --max-error 1e-2 --sample-inputs empty", "there is no .npz file"),
        ("tune --max-error 1e-2 --sample-inputs samples --precision int8", "keep one"),
        ("compile --max-error 1e-2", 'Run: hone tune "m.onnx" --max-error 0.01 --sample-inputs'),
    ],
)
def test_bad_flags_say_what_to_do(command, advice):
    save_samples(runs=1)
    Path("empty").mkdir()
    assert advice in error_of(*command.split(), save_network(), "-o", "t.db")
    assert not Path("t.db").exists()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, "it lacks the input 'x'"),
        ({"X": sample(0)["x"], "label": 1}, "it lacks the input 'x'"),
        ({"x": sample(0)["x"].T}, "array 'x': its shape is [256,16]"),
    ],
)
def test_a_sample_that_does_not_fit_is_named(arrays, cause):
    flags = ["--max-error", 1e-2, "--sample-inputs", save_samples(runs=2), "-o", "t.db"]
    Path("samples/._0.npz").write_text("What macOS leaves beside a file is passed over.")
    np.savez("samples/odd.npz", **arrays)
    assert f"odd.npz: {cause}" in error_of("tune", save_network(), *flags)
