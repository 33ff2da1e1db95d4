"""Turns a program of torch.export into ONNX, with PyTorch's own exporter.

hone also runs this as a script, in a Python that need not have hone's package:
PROGRAM.pt2 GRAPH WEIGHTS REFUSAL, of which it writes the last or else the other two.
"""

from __future__ import annotations

import contextlib
import logging
import math
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

# torch_program.cpp has these three as well.
WEIGHTS_LOCATION = "weights"
RANGES_PROPERTY = "hone.program_ranges"
UNBOUNDED = 2**31 - 1

OPSET = 20
DIFFER_FOR_NANS = ("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "MaxPool", "Sign")
FROM_THE_START_ALONE = re.compile(r"target=torch\.ops\.aten\.(embedding|gather|index_select)\.")


class Refusal(Exception):
    """Why a program cannot become ONNX."""


@dataclass(frozen=True)
class Translation:
    graph: bytes
    weights: dict[str, Any]
    """PyTorch's tensors, in the order of the data file."""
    operators: frozenset[str]


def cause_of(error: BaseException) -> str:
    """PyTorch wraps a cause in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0].split(". Failure message")[0][:300]


@contextlib.contextmanager
def quiet_exporter() -> Iterator[None]:
    """It warns of its own deprecations, and of libraries that the model does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def translate(program: Any) -> Translation:
    import torch

    try:
        from onnxscript import ir
    except ImportError:
        raise Refusal("PyTorch's exporter needs onnxscript; pip install onnxscript") from None
    try:
        with quiet_exporter():
            # Its optimizer would fold weights into others, and hone does all of that anyway.
            exported = torch.onnx.export(
                program, dynamo=True, opset_version=OPSET, optimize=False, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        raise Refusal(f"PyTorch cannot export it to ONNX: {cause_of(error)}") from None
    signature = exported.exported_program.graph_signature
    for changed in signature.output_specs:
        if changed.kind.name.endswith("MUTATION"):
            raise Refusal(
                "it changes an input or a buffer in place, as a model does before .eval()"
            )

    model = exported.model
    refuse_negative_indices(model.graph)
    treat_nans_as_pytorch(model.graph)
    nodes = list(ir.traversal.RecursiveGraphIterator(model.graph))
    read = dict.fromkeys([*(x for node in nodes for x in node.inputs), *model.graph.outputs])
    model.metadata_props[RANGES_PROPERTY] = name_dimensions(program, model.graph, list(read))
    # The notes name the user's files, and the names of sizes differ from one tracer to the next.
    for node in nodes:
        node.metadata_props.clear()
        for value in node.outputs:
            value.shape = None
    model.graph.metadata_props.clear()

    weights, offset = {}, 0
    for name, value in list(model.graph.initializers.items()):
        tensor = value.const_value
        if value not in read:
            del model.graph.initializers[name]
        elif isinstance(tensor.raw, torch.Tensor):
            weights[name] = tensor.raw
            value.const_value = ir.ExternalTensor(
                WEIGHTS_LOCATION, offset, tensor.nbytes, tensor.dtype, shape=tensor.shape, name=name
            )
            offset += tensor.nbytes
    operators = frozenset(node.op_type for node in nodes)
    return Translation(ir.to_proto(model).SerializeToString(), weights, operators)


def refuse_negative_indices(graph: Any) -> None:
    """ONNX counts them from the end, even for the operators that PyTorch refuses them in."""
    from onnxscript import ir

    for node in list(ir.traversal.RecursiveGraphIterator(graph)):
        origin = node.metadata_props.get("pkg.torch.onnx.fx_node", "")
        if not node.op_type.startswith("Gather") or not FROM_THE_START_ALONE.search(origin):
            continue
        tape = ir.tape.Tape()
        index = tape.op("Cast", [node.inputs[1]], {"to": ir.DataType.INT64})
        zero, beyond = (tape.op("Constant", [], {"value_int": x}) for x in (0, 2**62))
        node.replace_input_with(
            1, tape.op("Where", [tape.op("Less", [index, zero]), beyond, index])
        )
        node.graph.insert_before(node, named_nodes(tape, f"{node.outputs[0].name}.index"))


def named_nodes(tape: Any, prefix: str) -> Any:
    unnamed = [x for node in tape.nodes for x in node.outputs if x.name is None]
    for number, value in enumerate(unnamed):
        value.name = f"{prefix}{number}"
    return tape.nodes


def treat_nans_as_pytorch(graph: Any) -> None:
    """There a NaN is both the maximum and the minimum, and its sign is zero."""
    from onnxscript import ir

    for node in list(ir.traversal.RecursiveGraphIterator(graph)):
        reduction = node.attributes.get_string("reduction", None)
        if node.op_type not in DIFFER_FOR_NANS and reduction not in ("max", "min"):
            continue
        # The exporter leaves some values without a type.
        if (dtype := node.inputs[0].dtype) is None or dtype.is_floating_point():
            tape = ir.tape.Tape()
            marks, results = results_for_nans(node, tape)
            replace_outputs(node, tape, tape.op("Cast", [marks], {"to": ir.DataType.BOOL}), results)


def results_for_nans(node: Any, tape: Any) -> tuple[Any, list[Any]]:
    """Marks the results that a NaN reaches with ones, and says what they should be."""
    from onnxscript import ir

    def marks_of(value: Any) -> Any:
        as_float = {"to": ir.DataType.FLOAT}
        return tape.op("Cast", [tape.op("IsNaN", [tape.op("Cast", [value], as_float)])], as_float)

    def filled(number: float) -> Any:
        constant = tape.op("Constant", [], {"value_float": number})
        return tape.op("CastLike", [constant, node.inputs[0]])

    inputs, attributes = [marks_of(node.inputs[0]), *node.inputs[1:]], dict(node.attributes)
    if node.op_type == "Sign":
        return inputs[0], [filled(0.0)]
    if node.op_type.startswith("Scatter"):
        inputs[2], attributes["reduction"] = marks_of(inputs[2]), "max"
    # The same operator, as a maximum of the marks, finds whether there is a NaN and where.
    found = tape.op_multi_out(
        node.op_type.replace("Min", "Max"), inputs, attributes, num_outputs=len(node.outputs)
    )
    if not node.op_type.startswith("Arg"):
        return found[0], [filled(math.nan), *found[1:]]
    axes = tape.op("Constant", [], {"value_ints": [node.attributes.get_int("axis", 0)]})
    keepdims = {"keepdims": node.attributes.get_int("keepdims", 1)}
    return tape.op("ReduceMax", [inputs[0], axes], keepdims), list(found)


def replace_outputs(node: Any, tape: Any, condition: Any, values: list[Any]) -> None:
    """Puts the tape's nodes behind a node, whose readers get the values where a condition holds."""
    from onnxscript import ir

    for output, value in zip(node.outputs, values, strict=True):
        chosen = tape.op("Where", [condition, value, None])
        chosen.type, chosen.name = output.type, output.name
        output.name = f"{output.name}.plain"
        ir.convenience.replace_all_uses_with(output, chosen, replace_graph_outputs=True)
        chosen.producer().replace_input_with(2, output)
    node.graph.insert_after(node, named_nodes(tape, f"{node.outputs[0].name}."))


def name_dimensions(program: Any, graph: Any, read: list[Any]) -> str:
    """Numbers the symbolic sizes in the order in which they are read, and returns their ranges."""
    places = {value: place for place, value in enumerate(read)}
    inputs = sorted(graph.inputs, key=lambda value: places.get(value, len(read)))
    sizes = {str(size): bounds for size, bounds in program.range_constraints.items()}
    names: dict[str, str] = {}
    for dim in (dim for value in inputs for dim in value.shape or ()):
        if str(dim).isidentifier():
            names.setdefault(str(dim), f"size{len(names)}")

    def renamed(dim: Any) -> Any:
        if isinstance(dim, int):
            return dim
        return re.sub(r"[a-z]\w*", lambda word: names.get(word[0], word[0]), str(dim))

    for value in inputs:
        if value.shape is not None:
            value.shape = type(value.shape)([renamed(dim) for dim in value.shape])
    ranges = []
    for size, name in names.items():
        lowest, highest = sizes[size].lower, min(sizes[size].upper, UNBOUNDED)
        # PyTorch traces as if no size were below 2, and runs a size of 1 all the same.
        ranges.append(f"{name}={lowest if lowest > 2 else 1}..{highest}")
    return ",".join(ranges)


def write_weights(tensors: Iterable[Any], file: IO[bytes]) -> None:
    import torch

    for tensor in tensors:
        # NumPy gets a copy, since it would keep the tensor's own memory from being resized.
        dense = tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        file.write(dense.reshape(-1).view(torch.uint8).numpy())
    file.flush()


class Container(list[Any]):
    """Stands for a library's own class of results, of which only the tensors count."""

    context: Any = None

    def flatten(self) -> tuple[list[Any], Any]:
        return list(self), self.context

    @classmethod
    def unflatten(cls, values: Iterable[Any], context: Any) -> Container:
        container = cls(values)
        container.context = context
        return container


def load_program(path: str) -> Any:
    from torch import export
    from torch.utils import _pytree as pytree

    with zipfile.ZipFile(path) as archive:
        texts = [archive.read(name) for name in archive.namelist() if name.endswith(".json")]
    for name in set(re.findall(r'\\"type\\": \\"([\w.<>]+)\\"', b"".join(texts).decode())):
        if name not in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
            own: Any = type(name, (Container,), {})
            pytree.register_pytree_node(own, own.flatten, own.unflatten, serialized_type_name=name)
    with open(path, "rb") as file:
        return export.load(file)


def translate_file(path: str) -> Translation:
    # Otherwise PyTorch would run any pickle that the file holds.
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
    try:
        program = load_program(path)
    except ModuleNotFoundError as error:
        raise Refusal(
            f"{sys.executable} has no {error.name}; pip install torch onnxscript, or set "
            "HONE_PYTHON to a Python that has them"
        ) from None
    except Exception as error:
        raise Refusal(
            f"PyTorch cannot load it: {cause_of(error)}; write it again with torch.export.save"
        ) from None
    return translate(program)


def main(path: str, graph: str, weights: str, refusal: str) -> None:
    try:
        translation = translate_file(path)
        with open(weights, "wb") as file:
            write_weights(translation.weights.values(), file)
        Path(graph).write_bytes(translation.graph)
    except Refusal as error:
        Path(refusal).write_text(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
