"""A small decoder in the shape of Llama, as Optimum exports one, with prompts and plans for it."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from conftest import HONE, floats, hone
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from scripted_worker import runner_flags

WORDS, WIDTH, HEADS, KEY_HEADS, HEAD = 600, 128, 4, 2, 32
LONGEST_RUN, LONGEST_PAST = 16, 64
DIMS = {"batch": 1, "new": (1, LONGEST_RUN), "past": (0, LONGEST_PAST)}
STATE = {"present.*": "past_key_values.*"}
FLAGS = [
    *("--target", "llvm -num-cores=1", "--state", "present.*=past_key_values.*"),
    *("--dim", "batch=1", "--dim", f"new=1..{LONGEST_RUN}", "--dim", f"past=0..{LONGEST_PAST}"),
]


def heads_of(name, weights, number):
    return [
        node("MatMul", ["normed", weights], [f"{name}.flat"]),
        node("Reshape", [f"{name}.flat", f"by{number}"], [f"{name}.split"]),
        node("Transpose", [f"{name}.split"], [name], perm=[0, 2, 1, 3]),
    ]


def cached(kind):
    """The new keys or values after the old ones, with each head repeated for its query heads."""
    present = f"present.0.{kind}"
    return [
        *heads_of(kind, f"to_{kind}", KEY_HEADS),
        node("Concat", [f"past_key_values.0.{kind}", kind], [present], axis=2),
        node("Unsqueeze", [present, "two"], [f"{kind}.single"]),
        node("Expand", [f"{kind}.single", "repeats"], [f"{kind}.repeated"]),
        node("Reshape", [f"{kind}.repeated", "all_heads"], [f"{kind}s"]),
    ]


def attention():
    return [
        *heads_of("query", "to_query", HEADS),
        *cached("key"),
        *cached("value"),
        node("Transpose", ["keys"], ["columns"], perm=[0, 1, 3, 2]),
        node("MatMul", ["query", "columns"], ["raw"]),
        node("Mul", ["raw", "scale"], ["scores"]),
        node("CumSum", ["attention_mask", "one"], ["counted"]),
        node("Unsqueeze", ["position_ids", "two"], ["own"]),
        node("Add", ["own", "one"], ["seen"]),
        node("LessOrEqual", ["counted", "seen"], ["visible"]),
        node("Where", ["visible", "scores", "hidden"], ["masked"]),
        node("Softmax", ["masked"], ["shares"]),
        node("MatMul", ["shares", "values"], ["mixed"]),
        node("Transpose", ["mixed"], ["by_position"], perm=[0, 2, 1, 3]),
        node("Reshape", ["by_position", "flat"], ["joined"]),
        node("MatMul", ["joined", "from_heads"], ["attended"]),
    ]


def save_decoder(path="lm.onnx"):
    nodes = [
        node("Gather", ["table", "input_ids"], ["words"]),
        node("Gather", ["places", "position_ids"], ["where"]),
        node("Add", ["words", "where"], ["embedded"]),
        node("LayerNormalization", ["embedded", "gain"], ["normed"]),
        *attention(),
        node("Add", ["embedded", "attended"], ["between"]),
        node("MatMul", ["between", "up"], ["wide"]),
        node("Tanh", ["wide"], ["active"]),
        node("MatMul", ["active", "down"], ["result"]),
        node("LayerNormalization", ["result", "gain"], ["last"]),
        node("Transpose", ["table"], ["head"]),
        node("MatMul", ["last", "head"], ["logits"]),
    ]
    matrices = {
        "to_query": (WIDTH, WIDTH),
        "to_key": (WIDTH, KEY_HEADS * HEAD),
        "to_value": (WIDTH, KEY_HEADS * HEAD),
        "from_heads": (WIDTH, WIDTH),
        "up": (WIDTH, 256),
        "down": (256, WIDTH),
    }
    constants = {
        name: floats(*shape, seed=seed) / np.float32(shape[0] ** 0.5)
        for seed, (name, shape) in enumerate(matrices.items())
    } | {
        "table": floats(WORDS, WIDTH) / 6,
        "places": floats(LONGEST_PAST + LONGEST_RUN, WIDTH) / 20,
        "gain": np.ones(WIDTH, np.float32),
        "scale": np.float32(HEAD**-0.5),
        "hidden": np.float32(-1e30),
        "one": np.int64(1),
        "two": [2],
        f"by{HEADS}": [1, -1, HEADS, HEAD],
        f"by{KEY_HEADS}": [1, -1, KEY_HEADS, HEAD],
        "repeats": [1, 1, HEADS // KEY_HEADS, 1, 1],
        "all_heads": [1, HEADS, -1, HEAD],
        "flat": [1, -1, WIDTH],
    }
    port = helper.make_tensor_value_info
    kinds = ("0.key", "0.value")
    graph = helper.make_graph(
        nodes,
        "decoder",
        [
            port("input_ids", TensorProto.INT64, ["batch", "new"]),
            port("attention_mask", TensorProto.INT64, ["batch", "past + new"]),
            port("position_ids", TensorProto.INT64, ["batch", "new"]),
            *(
                port(f"past_key_values.{kind}", 1, ["batch", KEY_HEADS, "past", HEAD])
                for kind in kinds
            ),
        ],
        [port(name, 1, None) for name in ("logits", *(f"present.{kind}" for kind in kinds))],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 20)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def text(seed, length=40):
    return np.random.default_rng(seed).integers(0, WORDS, length)


def feed(tokens, first, end):
    return {
        "input_ids": np.array([tokens[first:end]]),
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(first, end)[None],
    }


def exact_logits(model, tokens):
    """Of every position, from one run of ONNX Runtime."""
    empty = np.zeros((1, KEY_HEADS, 0, HEAD), np.float32)
    past = {f"past_key_values.0.{kind}": empty for kind in ("key", "value")}
    session = onnxruntime.InferenceSession(model)
    return session.run(["logits"], feed(tokens, 0, len(tokens)) | past)[0][0]


def own_logits(module, tokens, prompt=13):
    """From a prompt, and then a token at a time."""
    module.reset()
    pieces = [(0, prompt), *((i, i + 1) for i in range(prompt, len(tokens)))]
    return np.concatenate([module.run(feed(tokens, *piece))[0][0] for piece in pieces])


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def divergence(got, want):
    ours, theirs = log_softmax(got), log_softmax(want)
    return (np.exp(theirs) * (theirs - ours)).sum(-1).mean()


def save_prompts(folder="prompts", number=9):
    Path(folder).mkdir()
    for seed in range(number):
        np.savez(Path(folder, f"{seed}.npz"), **feed(text(seed), 0, 40))
    return folder


def lock_with(choices, target="llvm -num-cores=1"):
    """A lock without schedules, which builds these options by their sites."""
    lock = {"hone_lock": 2, "target": target, "link_params": False, "codegen_version": 0}
    Path("plan.lock").write_text(json.dumps(lock | {"recipe": {"choices": choices}, "tasks": []}))
    return ["--lock", "plan.lock"]


def tune(model, *budget, samples="prompts", database="t.db"):
    """Each option is scripted to be faster than those before it. A short job has few options."""
    budget = budget or ("--max-divergence", 0.05)
    given = ["--sample-inputs", samples, "--trials", 12, "--time-budget", 135, "-o", database]
    return hone("tune", model, *FLAGS, *budget, *given, *runner_flags(HONE))
