"""Writes TFLite files, and runs them with TFLite's reference kernels."""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from conftest import assert_close, hone, run_package

# The reference kernels lack the first five. They cut the norm's window short, and do not rescale
# a quantized sum. TFLite's usual kernels stand in for these.
WITHOUT_REFERENCE = [
    "CEIL",
    "CUMSUM",
    "ELU",
    "ROUND",
    "SEGMENT_SUM",
    "LOCAL_RESPONSE_NORMALIZATION",
    "SUM",
]


class Operand:
    """A model's input, a constant, or (with a dtype for its value) a result."""

    def __init__(self, value, scale=None, zero=0, axis=0, constant=False, variable=False):
        self.value, self.scale, self.zero, self.axis = value, scale, zero, axis
        self.constant, self.variable, self.sparsity = constant, variable, None


def const(value, dtype=None, **quantization):
    array = np.asarray(value, dtype or (np.int32 if isinstance(value, int | list) else None))
    return Operand(array, constant=True, **quantization)


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(path):
    return schema.ModelT.InitFromPackedBuf(bytearray(Path(path).read_bytes()), 0)


class Writer:
    def __init__(self):
        self.model = schema.ModelT()
        self.model.version, self.model.buffers = 3, [schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs = [], []
        self.feeds = {}
        self.begin_subgraph()

    def begin_subgraph(self):
        self.graph, self.indices = schema.SubGraphT(), {}
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model.subgraphs.append(self.graph)

    def index(self, operand):
        if operand is None:
            return -1
        operand = operand if isinstance(operand, Operand) else Operand(operand)
        if operand not in self.indices:
            self.indices[operand] = len(self.graph.tensors)
            self.graph.tensors.append(self.describe(operand, len(self.graph.tensors)))
        return self.indices[operand]

    def describe(self, operand, index):
        tensor, value = schema.TensorT(), operand.value
        is_array = isinstance(value, np.ndarray)
        tensor.name, tensor.isVariable = f"t{index}", operand.variable
        tensor.type = getattr(
            schema.TensorType, np.dtype(value.dtype if is_array else value).name.upper()
        )
        tensor.shape, tensor.sparsity = list(value.shape) if is_array else [], operand.sparsity
        if operand.scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(np.float32(operand.scale))
            tensor.quantization.zeroPoint = [operand.zero] * np.size(operand.scale)
            tensor.quantization.quantizedDimension = operand.axis
        if operand.constant:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(value.tobytes(), np.uint8)
        elif is_array and not operand.variable:
            self.graph.inputs.append(index)
            if len(self.model.subgraphs) == 1:
                self.feeds[tensor.name] = value
        return tensor

    def op(self, name, inputs, results, kind=None, **options):
        """`kind` names the options' table, as `Conv2D` does `Conv2DOptions`."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1
        operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        operator.inputs = [self.index(one) for one in inputs]
        results = results if isinstance(results, list) else [results]
        results = [one if isinstance(one, Operand) else Operand(one) for one in results]
        operator.outputs = self.graph.outputs = [self.index(one) for one in results]
        if kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = getattr(schema, f"{kind}OptionsT")()
            assert set(options) <= set(vars(operator.builtinOptions))
            vars(operator.builtinOptions).update(options)
        self.graph.operators.append(operator)
        return results[0] if len(results) == 1 else results

    def custom(self, name, inputs, results, options):
        outputs = self.op("CUSTOM", inputs, results)
        self.model.operatorCodes[-1].customCode = name
        self.graph.operators[-1].customOptions = list(options)
        return outputs

    def save(self, path="m.tflite"):
        Path(path).write_bytes(pack(self.model))
        return path


def reference(path, inputs):
    codes = {code.builtinCode for code in unpack(path).operatorCodes}
    resolver = OpResolverType.BUILTIN_REF
    if codes & {getattr(schema.BuiltinOperator, name) for name in WITHOUT_REFERENCE}:
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    for detail in interpreter.get_input_details():
        interpreter.resize_tensor_input(detail["index"], inputs[detail["name"]].shape)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], inputs[detail["name"]])
    interpreter.invoke()
    return [
        np.asarray(interpreter.get_tensor(one["index"])) for one in interpreter.get_output_details()
    ]


def assert_matches_reference(path, inputs, *flags):
    """Integers must be equal to the bit. Returns the outputs."""
    want = reference(path, inputs)
    hone("compile", path, "-o", "m.tar", *flags)
    assert_close(run_package("m.tar", inputs), want)
    return want
