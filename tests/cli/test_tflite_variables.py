"""TFLite's resource variables."""

import hone
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from conftest import assert_close, floats
from tflite_models import Operand, Writer, const

F = np.float32


def handle(writer):
    variable = writer.op("VAR_HANDLE", [], F, "VarHandle", container="", sharedName="sum")
    writer.graph.tensors[-1].type = schema.TensorType.RESOURCE
    return variable


def running_sum():
    """It adds the sum of each chunk to a variable, which it assigns through a second handle."""
    writer, chunk = Writer(), Operand(floats(1, 3))
    writer.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    before = writer.op("READ_VARIABLE", [handle(writer)], F)
    writer.graph.tensors[-1].shape = [3]
    added = writer.op("SUM", [chunk, const([0])], F, "Reducer")
    after = writer.op("ADD", [before, added], F, "Add")
    writer.op("ASSIGN_VARIABLE", [handle(writer), after], [])
    writer.graph.outputs = [writer.index(after)]
    source, result = (writer.graph.tensors[writer.index(one)] for one in (chunk, after))
    source.name, source.shapeSignature, result.name = "x", [-1, 3], "y"
    writer.begin_subgraph()
    writer.op("ASSIGN_VARIABLE", [handle(writer), const(np.ones(3, F))], [])
    return writer.save()


@pytest.mark.parametrize("options", [{}, {"output_names": ["y"]}])
def test_a_variable_is_kept_whichever_outputs_are_named(options):
    module, x = hone.compile(hone.load(running_sum(), **options)), floats(1, 3)
    for times in (1, 2, 3):
        assert_close(module.run({"x": x}), [1 + times * x[0]])


def test_a_session_keeps_its_variables_through_new_builds_and_tuning():
    session, total = hone.InferenceSession(running_sum()), np.ones(3, F)
    for rows in (1, 5, 700, 2, 3):
        x = floats(rows, 3)
        if rows == 2:
            session.tune([{"x": x}], trials=2)
        total += x.sum(0)
        assert_close(session.run(None, {"x": x}), [total])
