"""One module of a random graph runs many shapes in turn, beside ONNX Runtime."""

import os

import hone
import numpy as np
import onnxruntime
import pytest
from conftest import assert_close, floats
from random_graphs import MOST_PAST, MOST_ROWS, RandomGraph, cache, running_state

EFFORT = int(os.environ.get("HONE_TEST_EFFORT", 1))
STATES = [(), (cache,), (running_state,), (cache, running_state)]


def initial_state(graph):
    shapes = {name: graph.inputs[name] for name in graph.states.values()}
    return {
        name: np.zeros((0 if rows == "p" else rows, columns), "f")
        for name, (rows, columns) in shapes.items()
    }


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(24 * EFFORT))
def test_a_random_graph_gives_what_onnx_runtime_does(seed):
    kinds = STATES[seed % len(STATES)]
    graph = RandomGraph(seed, 5, kinds)
    model = graph.save()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(model, options)
    module = hone.compile(hone.load(model, dims=graph.dims, state=graph.states))

    # The largest run leaves NaNs wherever a later one could read too far.
    columns = graph.inputs["x"][1]
    module.run({"x": np.full((MOST_ROWS, columns), np.nan, "f")})
    state = None
    for number, rows in enumerate([1, MOST_ROWS, 2, *graph.random.integers(1, 20, 12)]):
        if state is None or len(state.get("past", ())) > MOST_PAST:
            state = initial_state(graph)
            if kinds:
                module.reset()
        elif kinds == (cache,) and number % 3 == 0:
            state["past"] = state["past"][: graph.random.integers(len(state["past"]))]
            module.truncate(len(state["past"]))
        feeds = {"x": floats(int(rows), columns, seed=number)}
        want, *carried = peer.run(None, feeds | state)
        state = dict(zip(state, carried, strict=True))
        assert_close(module.run(feeds), [want], 1e-3, least=1e-4)
