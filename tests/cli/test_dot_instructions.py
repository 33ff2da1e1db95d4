"""Int8 on other processors than this one: the instruction is chosen, and the bits stay the same."""

import json
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import hone
from test_tflite_quantized import convolutions, depthwise, products, write
from tflite_models import reference

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine"),
]

# Its arguments are the number of inputs, then the bytes of each input and output.
CLIENT = r"""
#include <stdio.h>
#include <stdlib.h>
#include "mod.h"
int main(int argc, char** argv) {
  const int inputs = atoi(argv[1]);
  void* buffers[64];
  for (int i = 0; i < argc - 2; ++i) {
    buffers[i] = malloc(atoi(argv[i + 2]));
    if (i < inputs && fread(buffers[i], atoi(argv[i + 2]), 1, stdin) != 1) return 1;
  }
  hone_default_model* model;
  if (hone_default_create("mod.params", 0, &model)) return 2;
  if (hone_default_run(model, (const void* const*)buffers, buffers + inputs)) return 3;
  for (int i = inputs; i < argc - 2; ++i) fwrite(buffers[i], atoi(argv[i + 2]), 1, stdout);
}
"""
ARM = ["aarch64-linux-gnu-gcc", "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "max"]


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
        ("-mcpu=x86-64", np.int8, "\tpmaddwd", ["cc", "env"]),
    ],
)
def test_same_bits(target, dtype, instruction, tools):
    if not all(map(shutil.which, tools[:2])):
        pytest.skip(f"needs {tools[:2]}")
    model, inputs, assembly = compile_for(target, dtype)
    assert instruction in assembly
    with tarfile.open("module.tar") as package:
        for member in package:
            Path(member.name).write_bytes(package.extractfile(member).read())
    Path("client.c").write_text(CLIENT)
    subprocess.run([tools[0], "client.c", "./mod.so", "-o", "client"], check=True)
    manifest = json.loads(Path("mod.json").read_text())
    sizes = [str(np.prod(one["shape"])) for one in manifest["inputs"] + manifest["outputs"]]
    data = b"".join(array.tobytes() for array in inputs.values())
    got = subprocess.check_output([*tools[1:], "./client", str(len(inputs)), *sizes], input=data)
    assert got == b"".join(array.tobytes() for array in reference(model, inputs))


@pytest.mark.parametrize(("cpu", "register"), [("alderlake", "%ymm"), ("cascadelake", "%zmm")])
def test_vnni_is_used(cpu, register):
    lines = compile_for(f"-mcpu={cpu}", np.int8)[2].splitlines()
    assert any("vpdpbusd" in line and register in line for line in lines)
