"""Corners of TFLite's operators, against its reference kernels."""

import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from conftest import assert_close, error_of, floats, hone, run_package
from firmware import unpack
from test_tflite_quantized import write_lstm
from tflite_models import Operand, Writer, assert_matches_reference, const


@pytest.mark.parametrize("bounds", [(0, 1, 0.01), (0, 100, 0.001), (3, -2, -0.7)])
def test_a_float_range_is_summed_in_floats(bounds):
    writer = Writer()
    writer.op("RANGE", [const(np.float32(bound)) for bound in bounds], np.float32)
    assert_matches_reference(writer.save(), {})


@pytest.mark.parametrize("offset", [False, True])
def test_strided_slices_from_everywhere(offset):
    writer, x, results = Writer(), floats(8), []
    source = writer.op("RELU6", [x], np.float32)
    ranges, all_masks = [(-3, 3, 1), (2, 4, 2), (-1, -3, -1), (20, -2, -2)], [{}, {"beginMask": 1}]
    # Under an offset, TFLite sizes these results otherwise than it fills them.
    if not offset:
        ranges.append((-20, -30, -1))
        all_masks.append({"endMask": 1})
    for begin, end, step in ranges:
        for masks in all_masks:
            operands = [source, const([begin]), const([end]), const([step])]
            options = {"offset": offset, **masks}
            results.append(
                writer.op("STRIDED_SLICE", operands, np.float32, "StridedSlice", **options)
            )
    writer.graph.outputs = [writer.index(result) for result in results]
    assert_matches_reference(writer.save(), writer.feeds)


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_a_shift_beyond_the_bits(dtype):
    writer = Writer()
    operands = [np.array([-77, 200, -3, 255]).astype(dtype), np.array([-1, 8, 40, 3]).astype(dtype)]
    writer.op("RIGHT_SHIFT", operands, dtype)
    assert_matches_reference(writer.save(), writer.feeds)


def test_an_option_of_a_later_schema_is_refused():
    writer = Writer()
    writer.op("SOFTMAX", [floats(2, 3)], np.float32, "LocalResponseNormalization", bias=2.0)
    writer.graph.operators[0].builtinOptionsType = 9  # Softmax's table has no second field.
    assert "its option number 1 is not supported" in error_of("compile", writer.save())


def test_an_integer_lstm_needs_no_tables():
    model, _ = write_lstm(2**-11, 0.0)
    hone("compile", model, "--target", "c -mcpu=cortex-m4")
    unpack("module.tar")
    (header,) = Path().rglob("tvmgen_default.h")
    assert int(re.search(r"PARAMS_SIZE (\d+)", header.read_text())[1]) < 4096


def run(writer):
    hone("compile", writer.save())
    return run_package("module.tar", writer.feeds)


def test_a_long_int16_product_does_not_wrap():
    terms, writer = 80_000, Writer()
    x = Operand(np.int16([[-32768] * terms, [32767] * terms]), 1.0)
    weights = const(np.full((2, terms), -127), np.int8, scale=1.0)
    bias = const([0, 0], np.int64, scale=1.0)
    writer.op("FULLY_CONNECTED", [x, weights, bias], Operand(np.int16, 2.0**24), "FullyConnected")
    sums = x.value.astype(np.int64) @ weights.value.T
    assert_close(run(writer), [np.int16(np.round(sums / 2**24))])


@pytest.mark.parametrize("scale", [1e-14, 1e14])
def test_extreme_scales_saturate_or_vanish(scale):
    writer = Writer()
    x, weights = Operand(np.int8([[1], [-3], [0]]), 1.0), const([[1], [-2]], np.int8, scale=1.0)
    writer.op("FULLY_CONNECTED", [x, weights, None], Operand(np.int8, scale), "FullyConnected")
    real = x.value @ weights.value.T / scale
    assert_close(run(writer), [np.int8(np.clip(np.round(real), -128, 127))])


def test_a_cast_of_complex_numbers_keeps_their_real_parts():
    writer = Writer()
    spectrum = writer.op("RFFT2D", [floats(3, 1, 16), const([1, 16])], np.complex64)
    writer.op("CAST", [spectrum], np.float32)
    assert_close(run(writer), [np.float32(np.fft.rfft(writer.feeds["t0"]).real)])


def test_a_composite_runs_its_decomposition():
    writer, x = Writer(), floats(2, 5)
    writer.op("STABLEHLO_COMPOSITE", [x], np.float32)
    (operator,) = writer.graph.operators
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = schema.StableHLOCompositeOptionsT()
    vars(operator.builtinOptions2).update(name="any.name", decompositionSubgraphIndex=1)
    writer.begin_subgraph()
    writer.op("SQUARE", [writer.op("TANH", [x], np.float32)], np.float32)
    assert_close(run(writer), [np.tanh(x) ** 2])


def test_every_operator_of_the_schema_has_a_name():
    writer = Writer()
    names = [name for name in vars(schema.BuiltinOperator) if name.startswith("STABLEHLO_")]
    names.remove("STABLEHLO_COMPOSITE")
    for name in names:
        writer.op(name, [floats(2)], np.float32)
    message = error_of("compile", writer.save())
    assert [name for name in names if name not in message] == []
