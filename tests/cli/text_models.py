"""ONNX models from their text syntax, compiled once and run beside ONNX Runtime."""

import hone
import numpy as np
import onnx
import onnx.parser
from conftest import assert_close, reference
from onnx import helper, numpy_helper


def model_of(text, opset=20, **constants):
    """`text` is a graph. The outputs may be untyped, and the constants become initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(
        value
        if isinstance(value, onnx.TensorProto)
        else numpy_helper.from_array(np.asarray(value), name)
        for name, value in constants.items()
    )
    onnx.save(model, "m.onnx")
    return "m.onnx"


def one_node(operator, inputs, outputs=1, opset=20, fed=1, **attributes):
    """A model of one node, and its feeds. Only the first `fed` inputs are not constants."""
    domain, _, name = operator.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feeds = {name: x for name, x in arrays.items() if name in names[:fed]}
    results = outputs if isinstance(outputs, list) else [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feeds],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), "m.onnx")
    return "m.onnx", feeds


def assert_follows(model, *runs, tolerance=1e-4, target="llvm", **options):
    """One module must match ONNX Runtime in each run. Returns that module."""
    module = hone.compile(hone.load(model, **options), target)
    for feeds in runs:
        assert_close(module.run(feeds), reference(model, feeds, optimize=False), tolerance)
    return module


def ints(*values):
    return np.array(values, np.int64)
