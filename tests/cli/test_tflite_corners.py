"""Corners of TFLite's operators, against its reference kernels."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import error_of, floats, hone
from firmware import unpack
from test_tflite_quantized import write_lstm
from tflite_models import Writer, assert_matches_reference, const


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
