"""A model whose layers gain from cheaper arithmetic, and samples for it."""

import json
from pathlib import Path

import numpy as np
from conftest import HONE, floats, hone, reference, rows_of, run_package, save_model
from onnx import helper
from scripted_worker import runner_flags

ONE_CORE = ["--target", "llvm -num-cores=1"]


def sample(seed):
    """With so few rows, int8 weights are stored as bytes on any CPU."""
    return {"x": floats(16, 256, seed=seed)}


def save_network(path="m.onnx", seed=0, head=()):
    """`head` makes the output y of the scores."""
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"]),
        helper.make_node("Gelu", ["a"], ["b"]),
        helper.make_node("MatMul", ["b", "w2"], ["scores" if head else "y"]),
        *head,
    ]
    weights = {"w1": floats(256, 512, seed=seed) / 16, "w2": floats(512, 256, seed=seed) / 16}
    return save_model(str(path), nodes, sample(0), weights)


def save_samples(folder="samples", runs=6):
    Path(folder).mkdir()
    for seed in range(runs):
        np.savez(Path(folder, f"{seed}.npz"), **sample(seed))
    return folder


def error_on(package, model, seed):
    """By ONNX Runtime's float32."""
    (got,), (want,) = run_package(package, sample(seed)), reference(str(model), sample(seed))
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def tune(model, database, *flags, budget=5e-2, samples="samples", byte_power=1):
    given = ["--max-error", budget, "--sample-inputs", samples, *runner_flags(HONE, byte_power)]
    return hone("tune", model, *ONE_CORE, *given, "--trials", 16, "-o", database, *flags).stdout


def plan_of(model, database, budget, *flags):
    given = ["--max-error", budget, "--tuning-records", database, "--report", "r.json"]
    hone("compile", model, *ONE_CORE, *given, *flags)
    return json.loads(Path("r.json").read_text())["plan"]


def fronts_in(database):
    return [json.loads(state) for (state,) in rows_of(database, "SELECT state FROM recipes")]
