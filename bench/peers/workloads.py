"""The models to compare on, with fixed shapes and seeded inputs."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
SEQUENCE_LENGTH = 128
VOCABULARY = 1000


@dataclass(frozen=True)
class Workload:
    name: str
    folder: Path
    inputs: dict[str, Array]
    path: Path


def download_trained_model() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    return [axis.dim_value for axis in value.type.tensor_type.shape.dim]


def make_input(value: onnx.ValueInfoProto, random: np.random.Generator) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    if dtype.kind == "f":
        return random.standard_normal(shape_of(value)).astype(dtype)
    if "mask" in value.name:
        return np.ones(shape_of(value), dtype)
    return random.integers(2 if "type" in value.name else VOCABULARY, size=shape_of(value)).astype(
        dtype
    )


def trim_long_biases(graph: onnx.GraphProto) -> None:
    """hone ignores a bias's surplus elements, but the peers refuse the model."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    copies = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Identity"}
    for node in graph.node:
        if node.op_type != "Conv" or len(node.input) < 3:
            continue
        weights, bias = (constants.get(copies.get(name, name)) for name in node.input[1:])
        if weights is not None and bias is not None and bias.dims[0] > weights.dims[0]:
            node.input[2] = f"{node.output[0]}.bias"
            trimmed = numpy_helper.to_array(bias)[: weights.dims[0]]
            graph.initializer.append(numpy_helper.from_array(trimmed, node.input[2]))


def prepare(name: str, model: onnx.ModelProto, work: Path) -> Workload:
    """Saves the one file that every engine reads. A symbolic batch is 1, other axes are 128."""
    constants = {tensor.name for tensor in model.graph.initializer}
    values = [value for value in model.graph.input if value.name not in constants]
    for value in values:
        for number, axis in enumerate(value.type.tensor_type.shape.dim):
            axis.dim_value = axis.dim_value or (SEQUENCE_LENGTH if number else 1)
    trim_long_biases(model.graph)
    random = np.random.default_rng(0)
    inputs = {value.name: make_input(value, random) for value in values}
    workload = Workload(name, work / name, inputs, work / name / "model.onnx")
    workload.folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, workload.path)
    return workload


def shapes_at_run_time(workload: Workload, names: list[str]) -> dict[str, tuple[int, ...]]:
    """Shape inference gives up on the shape arithmetic of transformers, so run the model."""
    import onnxruntime

    model = onnx.load(workload.path)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return {n: a.shape for n, a in zip(names, session.run(names, workload.inputs), strict=True)}


def heaviest_operators(workload: Workload, count: int) -> list[Workload]:
    """The layers with constant weights that do the most arithmetic, each as a model of its own."""
    model = onnx.load(workload.path)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [
        node
        for node in model.graph.node
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in constants
    ]
    names = sorted({name for node in layers for name in (node.input[0], node.output[0])})
    shapes = shapes_at_run_time(workload, names)

    alike: dict[str, list[onnx.NodeProto]] = {}
    for node in layers:
        operands = (shapes[node.input[0]], constants[node.input[1]].dims)
        key = "-".join([node.op_type, *("x".join(map(str, shape)) for shape in operands)])
        alike.setdefault(key, []).append(node)

    def arithmetic(key: str) -> float:
        node = alike[key][0]
        output = shapes[node.output[0]]
        positions = math.prod(output) / output[1 if node.op_type == "Conv" else -1]
        return len(alike[key]) * positions * math.prod(constants[node.input[1]].dims)

    def isolate(key: str) -> Workload:
        node = alike[key][0]
        del node.input[2:]
        source, result = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shapes[name])
            for name in (node.input[0], node.output[0])
        )
        graph = helper.make_graph([node], key, [source], [result], [constants[node.input[1]]])
        layer = helper.make_model(
            graph, opset_imports=model.opset_import, ir_version=model.ir_version
        )
        return prepare(f"{workload.name}-{key}", layer, workload.folder.parent)

    return [isolate(key) for key in sorted(alike, key=arithmetic, reverse=True)[:count]]
