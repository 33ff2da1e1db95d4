"""What samples prove of a plan, and what they do not. Narrower weights are scripted as faster."""

import json
from pathlib import Path

import hone as api
import numpy as np
import pytest
from budgets import ONE_CORE, error_on, fronts_in, plan_of, sample, save_network, save_samples, tune
from conftest import error_of, floats, hone, reference, rows_of, save_model
from onnx import TensorProto
from onnx.helper import make_graph, make_node, make_tensor_value_info

WEIGHTS = {name: floats(256, 256, seed=seed) / 16 for seed, name in enumerate("uvw")}


def save_runs(folder, runs):
    Path(folder).mkdir(parents=True)
    for number, feed in enumerate(runs):
        np.savez(Path(folder, f"{number}.npz"), **feed)
    return folder


def options_of(model, budget, *flags):
    return list(plan_of(model, "t.db", budget, *flags)["choices"].values())


def save_integrator():
    """The errors of its steps add up, since they all round the same weights."""
    nodes = [
        make_node("MatMul", ["x", "w"], ["a"]),
        make_node("MatMul", ["h", "u"], ["b"]),
        make_node("Add", ["a", "b"], ["y"]),
        make_node("Identity", ["y"], ["next"]),
    ]
    turn = np.linalg.qr(WEIGHTS["u"])[0]
    inputs = {"x": sample(0)["x"], "h": sample(0)["x"]}
    return save_model("m.onnx", nodes, inputs, {"w": WEIGHTS["w"], "u": turn}, ("y", "next"))


def errors_of_stream(model, steps):
    module, held, errors = api.load_module("module.tar"), 0 * steps[0]["x"], []
    for step in steps:
        want, held = reference(model, step | {"h": held})
        errors.append(np.linalg.norm(module.run(step)[0] - want) / np.linalg.norm(want))
    return errors


def test_the_files_of_a_folder_are_one_stream_and_every_step_counts():
    model, steps, state = save_integrator(), [sample(i) for i in range(40)], ["--state", "next=h"]
    tune(model, "t.db", *state, budget=0.2, samples=save_runs("samples", steps))
    plan = plan_of(model, "t.db", 0.2, *state)
    errors = errors_of_stream(model, steps)
    assert plan["samples"] == 1
    assert max(errors) == pytest.approx(plan["error"], rel=0.05)
    assert max(errors) > 3 * errors[0]


def test_each_subfolder_is_a_stream_from_a_reset():
    model, state = save_integrator(), ["--state", "next=h"]
    streams = [[sample(10 * stream + i) for i in range(3)] for stream in range(8)]
    for number, steps in enumerate(streams):
        save_runs(f"samples/{number}", steps)
    tune(model, "t.db", *state, budget=0.2)
    plan = plan_of(model, "t.db", 0.2, *state)
    worst = max(max(errors_of_stream(model, steps)) for steps in streams)
    assert (plan["samples"], plan["error"]) == (8, pytest.approx(worst, rel=0.05))


def branch_on(condition):
    results = [[make_tensor_value_info(name, TensorProto.FLOAT, [16, 256])] for name in "pq"]
    then, otherwise = (
        make_graph([make_node("MatMul", ["x", weights], [result[0].name])], weights, [], result)
        for weights, result in zip("vw", results, strict=True)
    )
    return make_node("If", [condition], ["y"], then_branch=then, else_branch=otherwise)


DECIDERS = {
    "a branch": [
        make_node("ReduceSum", ["scores"], ["total"], keepdims=0),
        make_node("Greater", ["total", "zero"], ["flag"]),
        branch_on("flag"),
    ],
    "an extent": [
        make_node("ReduceSum", ["scores", "last"], ["sums"], keepdims=0),
        make_node("Greater", ["sums", "zero"], ["keep"]),
        make_node("Compress", ["x", "keep"], ["kept"], axis=0),
        make_node("MatMul", ["kept", "w"], ["y"]),
    ],
    "an index": [
        make_node("ArgMax", ["scores"], ["best"], axis=1, keepdims=0),
        make_node("Gather", ["v", "best"], ["chosen"]),
        make_node("MatMul", ["chosen", "w"], ["y"]),
    ],
}


@pytest.mark.parametrize("decided", DECIDERS)
def test_what_decides_the_way_of_a_run_stays_exact(decided):
    nodes = [make_node("MatMul", ["x", "u"], ["scores"]), *DECIDERS[decided]]
    constants = WEIGHTS | {"zero": np.float32(0), "last": [1]}
    model = save_model("m.onnx", nodes, sample(0), constants)
    summary = tune(model, "t.db", samples=save_samples(runs=10))
    first, *others = options_of(model, 5e-2)
    assert first == "float32" and "float32" not in others
    assert f"it decides {decided}" in summary


def test_a_layer_that_no_sample_reaches_stays_exact():
    def feed(seed, flag):
        return sample(seed) | {"flag": np.array(flag)}

    model = save_model("m.onnx", [branch_on("flag")], feed(0, True), WEIGHTS)
    save_runs("samples", [feed(seed, True) for seed in range(6)])
    assert "no sample shows its error" in tune(model, "t.db")
    plan_of(model, "t.db", 5e-2)
    module = api.load_module("module.tar")
    for flag, (least, most) in {True: (1e-3, 5e-2), False: (0, 1e-5)}.items():
        (got,), (want,) = module.run(feed(9, flag)), reference(model, feed(9, flag))
        assert least <= np.linalg.norm(got - want) / np.linalg.norm(want) <= most


@pytest.mark.parametrize("fill", [0, np.nan])
def test_samples_without_numbers_prove_nothing_and_overrule_nothing(fill):
    model = save_network()
    blank = save_runs("blank", [{"x": np.full_like(sample(0)["x"], fill)}])
    flags = ["--max-error", 5e-2, "--sample-inputs", blank, "--trials", 2, "-o", "t.db"]
    assert "show no error" in hone("tune", model, *ONE_CORE, *flags).stderr
    assert set(options_of(model, 5e-2)) == {"float32"}
    tune(model, "t.db", samples=save_samples())
    hone("tune", model, *ONE_CORE, *flags, "--again")
    assert "float32" not in options_of(model, 5e-2)


def test_newer_samples_overrule_a_faster_plan():
    model = save_network()
    tune(model, "t.db", samples=save_samples(), budget=3e-2)
    assert all(option.startswith("int8") for option in options_of(model, 3e-2))
    # One large channel, which the first layer ignores, takes the range of its bytes.
    ignored = np.linalg.svd(floats(256, 512) / 16)[0][:, -1].astype(np.float32)
    harder = [{"x": sample(seed)["x"] / 100 + ignored} for seed in range(6)]
    tune(model, "t.db", samples=save_runs("harder", harder), budget=3e-2)
    (newer,) = [front for front in fronts_in("t.db") if front["unix_time"] == latest("t.db")]
    assert options_of(model, 3e-2) == newer["points"][-1]["options"]
    assert options_of(model, 3e-2)[0] in ("int16", "bfloat16")


def latest(database):
    return max(front["unix_time"] for front in fronts_in(database))


def test_samples_as_people_save_them_give_the_same_plan():
    model = save_network()
    tune(model, "t.db", samples=save_samples())
    Path("mixed").mkdir()
    for seed in range(6):
        x = sample(seed)["x"]
        if seed % 3 == 0:
            np.save(f"mixed/{seed}.npy", x)
        elif seed % 3 == 1:
            np.savez(f"mixed/{seed}.npz", x=x.astype(np.float64), label=np.array("cat"))
        else:
            np.savez_compressed(f"mixed/{seed}.npz", x)
    tune(model, "mixed.db", samples="mixed")
    assert plan_of(model, "mixed.db", 5e-2) == plan_of(model, "t.db", 5e-2)


def test_a_job_that_was_cut_short_says_so_and_the_next_goes_on():
    model = save_network()
    tune(model, "t.db", samples=save_samples())
    (front,) = fronts_in("t.db")
    cut = front | {"cut_short": True, "points": front["points"][:1]}
    rows_of("t.db", "UPDATE recipes SET state = ?", json.dumps(cut))
    flags = [*ONE_CORE, "--max-error", 5e-2, "--tuning-records", "t.db"]
    assert "cut short" in error_of("compile", model, *flags)
    tune(model, "t.db", "--again")
    (resumed,) = [one for one in fronts_in("t.db") if not one.get("cut_short")]
    for before, after in zip(front["layers"], resumed["layers"], strict=True):
        assert after["probes"] > before["probes"]
    assert "float32" not in options_of(model, 5e-2)
    assert error_on("module.tar", model, 100) <= 1.25 * 5e-2


def test_the_summary_and_the_verdict_give_one_speed_up():
    lines = tune(save_network(), "t.db", samples=save_samples()).splitlines()
    gain = [line.split()[-2] for line in lines if "x  #" in line][-1]
    assert gain != "1.00x"
    assert gain in next(line for line in lines if line.startswith("Verdict"))


def test_precision_reports_only_what_it_built():
    def note_on(*nodes):
        model = save_model("m.onnx", nodes, sample(0), WEIGHTS)
        built = hone("compile", model, "--precision", "int8")
        return built.stdout + built.stderr

    assert "changes nothing" in note_on(make_node("Relu", ["x"], ["y"]))
    assert "The products are in int8" in note_on(make_node("MatMul", ["x", "w"], ["y"]))
