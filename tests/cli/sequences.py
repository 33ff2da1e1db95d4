"""Small models whose inputs have named dimensions."""

import numpy as np
import onnx
from conftest import floats, reference, save_model
from onnx import helper

node = helper.make_node
WIDTH = 32
ENCODER_DIMS = ["--dim", "batch=1..4", "--dim", "length=1..48"]
DECODER_FLAGS = ["--dim", "new=1..8", "--dim", "past=0..12", "--state", "present.*=past.*"]


def attention(query, keys, values, result):
    return [
        node("Transpose", [keys], ["columns"], perm=[0, 2, 1]),
        node("MatMul", [query, "columns"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", values], [result]),
    ]


def projections():
    nodes = [node("MatMul", ["x", f"w{name}"], [name]) for name in "qkv"]
    return nodes, {f"w{name}": floats(WIDTH, WIDTH, seed=i) / 6 for i, name in enumerate("qkv")}


def encoder(path="encoder.onnx"):
    nodes, weights = projections()
    nodes += attention("q", "k", "v", "mixed") + [node("MatMul", ["mixed", "out"], ["y"])]
    weights["out"] = floats(WIDTH, 1024) / 6
    return save_model(path, nodes, {"x": ["batch", "length", WIDTH]}, weights)


def decoder(path="decoder.onnx"):
    nodes, weights = projections()
    nodes += [node("Concat", [f"past.{n}", n], [f"present.{n}"], axis=1) for n in "kv"]
    nodes += attention("q", "present.k", "present.v", "y")
    inputs = {"x": [1, "new", WIDTH]} | {f"past.{n}": [1, "past", WIDTH] for n in "kv"}
    return save_model(path, nodes, inputs, weights, outputs=["y", "present.k", "present.v"])


def decode(model, steps):
    """What ONNX Runtime gives for each step, when the caller carries the caches."""
    keys = values = np.zeros((1, 0, WIDTH), np.float32)
    results = []
    for x in steps:
        y, keys, values = reference(model, {"x": x, "past.k": keys, "past.v": values})
        results.append([y])
    return results


def with_type(path, name, dtype):
    model = onnx.load(path)
    (value,) = [one for one in model.graph.input if one.name == name]
    value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    onnx.save(model, path)
    return path
