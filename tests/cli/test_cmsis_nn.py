"""HONE_CMSIS_NN names a folder with CMSIS-NN's Include/, host.a, and optionally cortex-m55.a."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import test_tflite_quantized as quantized
from conftest import SHARED, assert_close, error_of, hone, run_package
from firmware import needs_board, run_archive, unpack
from tflite_models import Operand, reference

pytestmark = pytest.mark.slow

LIBRARY = Path(os.environ.get("HONE_CMSIS_NN", "absent")).resolve()
PUBLISHED = ["kws_int8", "ad01_int8", "resnet8_int8", "vww_int8", "hello_world_int8"]
NO_CPU = ["--target=cmsisnn,c", "--runtime=c", "--executor=aot", "--executor-aot-unpacked-api=1"]


def needs(name):
    return pytest.mark.skipif(not (LIBRARY / name).exists(), reason=f"needs $HONE_CMSIS_NN/{name}")


def library(name):
    return [f"-isystem{LIBRARY}/Include", LIBRARY / name]


def layers(m):
    """Every composite that CMSIS-NN takes, on each of its paths."""
    yield from quantized.convolutions(m)
    yield from quantized.depthwise(m)
    yield from quantized.products(m)
    for shape, height, width in [
        ((1, 6, 5, 12), 1, 1),
        ((2, 1, 30, 8), 1, 5),
        ((1, 1, 9, 4), 1, 4),
    ]:
        for _ in range(3):
            x = m.data(*shape)
            weights, bias, y = m.layer(x, (7, height, width, shape[3]))
            yield m.writer.op("CONV_2D", [x, weights, bias], y, "Conv2D", **m.window())
    x = m.data(1, 9, 8, 130)
    weights, bias, y = m.layer(x, (1, 5, 2, 130), 3)
    options = {"depthMultiplier": 1, **m.window()}
    yield m.writer.op("DEPTHWISE_CONV_2D", [x, weights, bias], y, "DepthwiseConv2D", **options)
    x = m.data(2, 9, 8, 5)
    for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"] * 2:
        yield m.writer.op(
            name, [x], m.like(x), "Pool2D", filterHeight=3, filterWidth=2, **m.window()
        )
    for name in ["ADD", "MUL"]:
        yield m.writer.op(name, [x, m.data(2, 9, 8, 5)], m.result(0.08), name.title())
    yield m.writer.op(
        "SOFTMAX", [m.data(7, 13, scale=0.1)], Operand(np.int8, 1 / 256, -128), "Softmax", beta=1
    )


def offloads(*args):
    output = hone("compile", *args, "--dump-offloads", "-").stdout
    return dict(re.findall(r"^([\w-]+): (\d+) calls", output, re.MULTILINE))


def test_what_is_offloaded_is_no_task_and_the_rest_is():
    model, _ = quantized.write(layers, np.int8)
    assert offloads(model, *NO_CPU) == {"cmsis-nn": "28", "c": "3"}
    unpack("module.tar")
    calls = set(
        re.findall(r"(arm_\w+_s8)\(", Path("mlf/codegen/host/src/default_lib2.c").read_text())
    )
    assert len(calls) == 9
    assert len(hone("tune", model, *NO_CPU, "--tasks", "list").stdout.splitlines()) == 1 + 3
    hone("tune", model, *NO_CPU, "-o", "t.db", "--trials", 3)
    hone("compile", model, *NO_CPU, "--tuning-records", "t.db", "--require-tuned")


def test_broadcasts_and_other_types_stay_with_the_target(cnn):
    assert "cmsis-nn" not in offloads(quantized.write(quantized.arithmetic, np.int8)[0], *NO_CPU)
    assert "cmsis-nn" not in offloads(quantized.write(quantized.products, np.uint8)[0], *NO_CPU)
    assert "takes no operator" in hone("compile", cnn[0], *NO_CPU).stderr
    assert "--runtime crt" in error_of(
        "compile", cnn[0], "--target", "cmsis-nn,c", "--runtime", "cpp"
    )


def test_scratch_follows_the_processor():
    def scratch(target):
        model, _ = quantized.write(quantized.depthwise, np.int8)
        hone("compile", model, "--target", target, "--dump-code", "relay")
        return int(re.search(r"scratch=\[(\d+)", Path("module.tar.relay").read_text())[1])

    assert scratch("cmsis-nn,c -mcpu=cortex-m55") == scratch("cmsis-nn,c") == 4 * 124 * 9
    assert (
        scratch("cmsis-nn -mattr=+nomve,c -mcpu=cortex-m55")
        == scratch("cmsis-nn -mcpu=cortex-m4,c")
        == 0
    )


@needs("host.a")
@pytest.mark.parametrize("seed", range(4))
def test_the_library_gives_the_reference_bits_on_this_machine(seed):
    model, inputs = quantized.write(layers, np.int8, seed)
    options = f"-I{os.path.relpath(LIBRARY)}/Include {LIBRARY}/host.a"
    hone(
        "compile",
        model,
        "--target",
        "cmsis-nn -mcpu=cortex-m3,llvm",
        "-f",
        "so",
        "--cross-compiler-options",
        options,
    )
    assert_close(run_package("module.tar", inputs), reference(model, inputs))


@needs_board
@pytest.mark.parametrize(
    ("target", "name"),
    [
        pytest.param("cmsis-nn", "cortex-m55.a", marks=needs("cortex-m55.a")),
        pytest.param(
            "cmsis-nn -mattr=+nomve", "cortex-m55-nomve.a", marks=needs("cortex-m55-nomve.a")
        ),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_the_library_gives_the_reference_bits_on_a_board(target, name, seed):
    model, inputs = quantized.write(layers, np.int8, seed)
    hone("compile", model, "--target", f"{target},c -mcpu=cortex-m55")
    got = run_archive("module.tar", inputs, on_board=True, libraries=library(name))
    assert_close(got, reference(model, inputs))


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.parametrize(
    "build",
    [
        pytest.param("host.a", marks=needs("host.a")),
        pytest.param("cortex-m55.a", marks=[needs("cortex-m55.a"), needs_board]),
    ],
)
def test_published_models(name, build):
    model = SHARED / f"models/public/{name}.tflite"
    if not model.exists():
        pytest.skip("../shared/models is absent")
    on_board = build != "host.a"
    assert "cmsis-nn" in offloads(model, *(["--config", "corstone300"] if on_board else NO_CPU))
    inputs = dict(np.load(f"{model}.inputs.npz"))
    got = run_archive("module.tar", inputs, on_board=on_board, libraries=library(build))
    assert_close(got, list(np.load(f"{model}.expected.npz").values()))
