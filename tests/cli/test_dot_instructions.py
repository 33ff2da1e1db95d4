"""Int8 on other processors than this one: the instruction is chosen, and the bits stay the same."""

import platform
from pathlib import Path

import numpy as np
import pytest
from conftest import hone
from other_cpus import ARM, HERE, require_tools, run_with
from test_tflite_quantized import convolutions, depthwise, products, write
from tflite_models import reference

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine"),
]


def compile_for(target, dtype):
    def layers(maker):
        return [
            result for family in (convolutions, depthwise, products) for result in family(maker)
        ]

    model, inputs = write(layers, dtype)
    hone("compile", model, "--target", f"llvm {target}", "--dump-code", "asm")
    return model, inputs, Path("module.tar.asm").read_text()


@pytest.mark.parametrize(
    ("target", "dtype", "instruction", "tools"),
    [
        ("-mtriple=aarch64-linux-gnu -mcpu=neoverse-n1", np.int8, "sdot", ARM),
        ("-mtriple=aarch64-linux-gnu -mcpu=cortex-a72", np.uint8, "smlal", ARM),
        ("-mcpu=x86-64", np.int8, "\tpmaddwd", HERE),
    ],
)
def test_same_bits(target, dtype, instruction, tools):
    require_tools(tools)
    model, inputs, assembly = compile_for(target, dtype)
    assert instruction in assembly
    got = run_with(tools, "module.tar", inputs)
    assert got == b"".join(array.tobytes() for array in reference(model, inputs))


@pytest.mark.parametrize(("cpu", "register"), [("alderlake", "%ymm"), ("cascadelake", "%zmm")])
def test_vnni_is_used(cpu, register):
    lines = compile_for(f"-mcpu={cpu}", np.int8)[2].splitlines()
    assert any("vpdpbusd" in line and register in line for line in lines)
