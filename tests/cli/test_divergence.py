"""--max-divergence, and the options in blocks and for caches that it chooses among."""

import json
import platform
import re
import shutil
from contextlib import chdir
from pathlib import Path

import hone as api
import language_models as lm
import numpy as np
import pytest
from conftest import (
    HONE,
    ROOT,
    error_of,
    floats,
    hone,
    reference,
    rows_of,
    save_model,
    stored_bytes,
)
from onnx.helper import make_node as node
from other_cpus import ARM, HERE, require_tools, run_with
from scripted_worker import runner_flags

BOUND = ["--max-divergence", 0.05]


@pytest.fixture(scope="module")
def finished_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with chdir(folder):
        lm.save_prompts()
        result = lm.tune(lm.save_decoder())
    return folder, result.stdout + result.stderr


@pytest.fixture
def summary(finished_job):
    shutil.copytree(finished_job[0], ".", dirs_exist_ok=True)
    return finished_job[1]


def front_in(database="t.db"):
    return json.loads(rows_of(database, "SELECT state FROM recipes")[-1][0])


def build(*flags):
    hone("compile", "lm.onnx", *lm.FLAGS, *flags)
    return api.load_module("module.tar")


def unseen_divergence(module):
    texts = [lm.text(seed) for seed in range(100, 108)]
    pairs = ((lm.own_logits(module, text), lm.exact_logits("lm.onnx", text)) for text in texts)
    return np.mean([lm.divergence(*pair) for pair in pairs])


def everywhere(option):
    layers, kind = front_in()["layers"], option[0]
    sites = [x["site"] for x in layers if x["options"][-1]["name"].startswith(kind)]
    assert sites
    return lm.lock_with(dict.fromkeys(sites, option))


@pytest.mark.parametrize("bound", [0.05, 3e-3, 3e-4])
def test_one_job_serves_its_bound_and_smaller_ones(summary, bound):
    module = build("--max-divergence", bound, "--tuning-records", "t.db")
    assert bound / 20 < unseen_divergence(module) < bound
    assert stored_bytes() < Path("lm.onnx").stat().st_size * 2 / 3


def test_the_summary_and_the_report_show_the_front(summary):
    assert re.search(r"divergence +same top +MB +prompt/s +steps/s", summary)
    build(*BOUND, "--tuning-records", "t.db")
    point = front_in()["points"][-1]
    assert point["bytes"] == pytest.approx(stored_bytes(), rel=0.02)
    assert 0.3 < point["agreement"] < 1
    hone("report", "t.db", "-o", "report.html")
    page = Path("report.html").read_text()
    assert all(word in page for word in ("divergence", "MB", "steps"))


def test_a_tied_table_is_stored_once_and_fewer_bits_err_more(summary):
    sizes, divergences = [], []
    for bits in (8, 4):
        divergences.append(unseen_divergence(build(*everywhere(f"w{bits}-int16"))))
        sizes.append(stored_bytes())
    rounded = lm.WIDTH * (lm.WORDS + 2 * lm.WIDTH + 2 * 256)
    assert sizes[0] - sizes[1] == pytest.approx(rounded / 2, rel=0.02)
    assert sizes[0] < 2 * rounded
    assert 256 / 2 < divergences[1] / divergences[0] < 256 * 2


@pytest.mark.parametrize(
    ("option", "least", "most"), [("cache-float16", 1e-11, 1e-6), ("cache-int8", 1e-7, 1e-4)]
)
def test_a_narrow_cache_can_be_cut_back(summary, option, least, most):
    module = build(*everywhere(option))
    assert least < unseen_divergence(module) < most
    text = lm.text(0)
    before = lm.own_logits(module, text)
    module.truncate(20)
    np.testing.assert_array_equal(module.run(lm.feed(text, 20, 21))[0][0, 0], before[20])


def test_a_lock_an_export_and_a_pruned_database_keep_the_roundings(summary):
    build(*BOUND, "--tuning-records", "t.db", "--write-lock", "m.lock")
    package = Path("module.tar").read_bytes()
    rows_of("t.db", "INSERT INTO roundings VALUES ('unused', 0, x'00')")
    hone("db", "export", "t.db", "-o", "t.jsonl")
    hone("db", "import", "t.jsonl", "-o", "copy.db")
    hone("db", "prune", "t.db")
    assert "roundings" in json.loads(Path("m.lock").read_text())
    assert not rows_of("t.db", "SELECT part FROM roundings WHERE id = 'unused'")
    for source in (["--lock", "m.lock"], *(["--tuning-records", x] for x in ("t.db", "copy.db"))):
        build(*BOUND, *source)
        assert Path("module.tar").read_bytes() == package


def test_a_damaged_rounding_is_refused_and_made_again(summary):
    rows_of("t.db", "UPDATE roundings SET bytes = zeroblob(length(bytes))")
    flags = ["compile", "lm.onnx", *lm.FLAGS, *BOUND, "--tuning-records", "t.db"]
    assert re.search("lost the rounding.*hone tune", error_of(*flags), re.DOTALL)
    lm.tune("lm.onnx", *BOUND, "--again")
    assert unseen_divergence(build(*BOUND, "--tuning-records", "t.db")) < 0.05


def related_rows(seed):
    """They span 8 of their 128 dimensions, which error feedback makes the most of."""
    return {"x": floats(16, 8, seed=seed) @ floats(8, 128) / 3}


def save_head():
    nodes, weights = [node("MatMul", ["x", "w"], ["y"])], {"w": floats(128, 128) / 8}
    return save_model("m.onnx", nodes, related_rows(0), weights)


@pytest.mark.parametrize("suffix", ["db", "lock"])
def test_stored_roundings_keep_their_meaning(suffix):
    """The fixtures come from a job on this model. Its nearest codes diverge forty times as much."""
    stored = shutil.copy(ROOT / f"tests/fixtures/v5.{suffix}", ".")
    source = "--lock" if suffix == "lock" else "--tuning-records"
    if suffix == "lock" and platform.machine() != "x86_64":
        pytest.skip("the lock is for x86-64")
    hone("compile", save_head(), *BOUND, source, stored)
    inputs = related_rows(100)
    (got,) = api.load_module("module.tar").run(inputs)
    assert 1e-5 < lm.divergence(got, reference("m.onnx", inputs)[0]) < 6e-4


def test_the_two_budgets_do_not_mix(summary):
    flags = ["compile", "lm.onnx", *lm.FLAGS, "--tuning-records", "t.db", "--max-error", 0.05]
    assert "are for --max-divergence" in error_of(*flags)
    assert "keep one" in error_of(*flags, *BOUND)


def test_tokens_alone_are_samples_and_an_error_budget_takes_blocks_too():
    model = api.load(lm.save_decoder(), dims=lm.DIMS, state=lm.STATE)
    target, samples = "llvm -num-cores=1", [{"input_ids": lm.text(seed)} for seed in range(9)]
    job = {"sample_inputs": samples, "trials": 12, "runner": runner_flags(HONE)[1]}
    api.tune_tasks(api.extract_tasks(model, target), "t.db", max_error=0.1, **job)
    assert any(option.startswith("w") for option in front_in()["points"][-1]["options"])
    module = api.compile(model, target, database="t.db", max_error=0.1)
    got, want = lm.own_logits(module, lm.text(100)), lm.exact_logits("lm.onnx", lm.text(100))
    assert 0.01 < np.linalg.norm(got - want) / np.linalg.norm(want) < 0.125


def test_a_classifier_takes_a_divergence_in_python():
    nodes = [
        node("MatMul", ["x", "w1"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("MatMul", ["b", "w2"], ["y"]),
    ]
    weights = {"w1": floats(128, 256) / 8, "w2": floats(256, 10) / 8}
    feeds = [{"x": floats(32, 128, seed=seed)} for seed in range(16)]
    model, target = api.load(save_model("m.onnx", nodes, feeds[0], weights)), "llvm -num-cores=1"
    job = {"sample_inputs": feeds[:8], "trials": 8, "runner": runner_flags(HONE)[1]}
    api.tune_tasks(api.extract_tasks(model, target), "t.db", max_divergence=1e-3, **job)
    module = api.compile(model, target, database="t.db", max_divergence=1e-3)
    divergences = [lm.divergence(module.run(x)[0], reference("m.onnx", x)[0]) for x in feeds[8:]]
    assert 1e-6 < np.mean(divergences) < 1e-3


def test_an_output_without_classes_is_refused():
    model = save_model("m.onnx", [node("Relu", ["x"], ["y"])], {"x": [8, 1]})
    Path("samples").mkdir()
    np.save("samples/0.npy", floats(8, 1))
    message = error_of("tune", model, *BOUND, "--sample-inputs", "samples", "-o", "t.db")
    assert "takes the first output for logits" in message


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
@pytest.mark.parametrize(("option", "rows"), [("w8-int8", 13), ("w5-int16", 5), ("w3-int8", 1)])
@pytest.mark.parametrize(
    ("target", "tools", "instruction"),
    [
        ("-mtriple=aarch64-linux-gnu -mcpu=neoverse-n1", ARM, "sdot"),
        ("-mcpu=x86-64-v3", HERE, "vpmaddubsw"),
    ],
)
def test_blocks_on_other_cpus(option, rows, target, tools, instruction):
    require_tools(tools)
    inputs, weights = {"x": floats(rows, 256)}, floats(256, 70)
    model = save_model("m.onnx", [node("MatMul", ["x", "w"], ["y"])], inputs, {"w": weights})
    hone("compile", model, *lm.lock_with({"call0": option}))
    (here,) = api.load_module("module.tar").run(inputs)
    lock = lm.lock_with({"call0": option}, f"llvm {target}")
    hone("compile", model, *lock, "--dump-code", "asm")
    assert instruction in Path("module.tar.asm").read_text()
    there = np.frombuffer(run_with(tools, "module.tar", inputs), np.float32).reshape(rows, -1)
    np.testing.assert_allclose(there, here, atol=1e-4)
    want = inputs["x"] @ weights
    assert np.linalg.norm(there - want) / np.linalg.norm(want) < 2.2 / 2 ** int(option[1])
