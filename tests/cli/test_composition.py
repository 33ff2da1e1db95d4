"""Each choice of a recipe, in each way of deploying a model: what is built, and what it gives."""

import json
import platform
from dataclasses import dataclass
from pathlib import Path

import deployments
import hone as api
import numpy as np
import pytest
from conftest import HONE, floats, hone, reference
from deployments import WIDTH
from onnx.helper import make_node as node
from scripted_worker import runner_flags

DENSE = (
    [
        node("MatMul", ["rows", "w1"], ["a"]),
        node("Gelu", ["a"], ["b"]),
        node("MatMul", ["b", "w2"], ["result"]),
    ],
    {"w1": floats(WIDTH, WIDTH) / 16, "w2": floats(WIDTH, WIDTH, seed=1) / 16},
)
SIBLINGS = (
    [
        *(node("MatMul", ["rows", f"w{i}"], [f"a{i}"]) for i in (1, 2)),
        *(node("Softmax", [f"a{i}"], [f"b{i}"]) for i in (1, 2)),
        node("Sub", ["b1", "b2"], ["result"]),
    ],
    DENSE[1],
)
# The rows are the images of a batch.
WINDOW = (
    [
        node("Reshape", ["rows", "images"], ["a"]),
        node("Conv", ["a", "w1"], ["b"], pads=[1] * 4),
        node("GlobalMaxPool", ["b"], ["c"]),
        node("Flatten", ["c"], ["result"]),
    ],
    {"w1": floats(WIDTH, 16, 3, 3) / 12, "images": [-1, 16, 4, 4]},
)
# Fewer trials than 24 for each task would not time the groupings.
BRIEF, THOROUGH = ["--trials", 16], ["--trials", 600, "--early-stopping", 12]


@dataclass
class Choice:
    layers: tuple
    job: list
    built: str  # In the name or the trace of a task.
    flags: tuple = ()
    errors: tuple = (0, 2e-5)


CHOICES = {
    "budget": Choice(
        DENSE, [*BRIEF, *runner_flags(HONE)], "matmul:int16", ("--max-error", 3e-3), (5e-5, 3.75e-3)
    ),
    "precision": Choice(
        DENSE, [*BRIEF, *runner_flags(HONE)], "matmul:int8", ("--precision", "int8"), (3e-3, 5e-2)
    ),
    "grouping": Choice(
        SIBLINGS, ["--trials", 900, "--early-stopping", 1, *runner_flags(HONE, 0, 1)], "x[256,512]"
    ),
    "winograd": Choice(WINDOW, [*THOROUGH, *runner_flags(HONE, -1, 0)], "\nwinograd "),
    "strassen": Choice(DENSE, [*THOROUGH, *runner_flags(HONE, -1, 0)], "\nstrassen "),
}


def tune(model, flags, choice, deployment):
    Path("samples").mkdir()
    for seed in range(8):
        np.savez(f"samples/{seed}.npz", **deployment.feed(seed))
    takes_samples = "--max-error" in flags or deployment.varies
    job = [*flags, *choice.job, *(["--sample-inputs", "samples"] if takes_samples else [])]
    parts = [f"{shard}.db" for shard in range(1, deployment.shards + 1)]
    for shard, part in enumerate(parts, 1):
        hone("tune", model, *job, "--shard", f"{shard}/{deployment.shards}", "-o", part)
    hone("db", "merge", *parts, "-o", "t.db")


@pytest.mark.slow
@pytest.mark.parametrize("deploy", deployments.ALL)
@pytest.mark.parametrize("name", CHOICES)
def test_every_choice_serves_every_deployment(name, deploy):
    if deploy is deployments.variants and platform.machine() != "x86_64":
        pytest.skip("the variants are for x86-64")
    choice = CHOICES[name]
    deployment = deploy(choice.layers[0])
    model = deployment.save(choice.layers[1])
    flags = ["--target", deployment.target, *deployment.flags, *choice.flags]
    tune(model, flags, choice, deployment)
    hone("compile", model, *flags, "--tuning-records", "t.db", "--write-lock", "m.lock")
    tasks = json.loads(Path("m.lock").read_text())["tasks"]
    tuned = [[task["name"], *task["trace"]] for task in tasks if task["status"] == "exact"]
    assert choice.built in "\n".join(line for lines in tuned for line in lines)

    module, state, errors = api.load_module("module.tar"), deployment.state, []
    for seed in range(8, 12):
        feed = deployment.feed(seed)
        want, *carried = reference(model, feed | state)
        state = dict(zip(state, carried, strict=True))
        errors.append(np.linalg.norm(module.run(feed)[0] - want) / np.linalg.norm(want))
    assert choice.errors[0] <= max(errors) <= choice.errors[1]
