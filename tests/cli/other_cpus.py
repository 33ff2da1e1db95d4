"""Runs a package through its C interface, built with another compiler and under an emulator."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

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
HERE = ["cc", "env"]


def require_tools(tools):
    if not all(map(shutil.which, tools[:2])):
        pytest.skip(f"needs {tools[:2]}")


def arm_runner(tmp_path_factory, cpu):
    """The worker as docs/machines.md builds it, on an emulated CPU."""
    folder = tmp_path_factory.getbasetemp() / "arm-worker"
    worker = folder / "bin/hone-worker"
    if not worker.exists():
        compilers = [
            f"-DCMAKE_{a}_COMPILER=aarch64-linux-gnu-{b}" for a, b in [("C", "gcc"), ("CXX", "g++")]
        ]
        subprocess.run(
            ["cmake", "-S", ROOT, "-B", folder, "-DHONE_WORKER_ONLY=ON", *compilers], check=True
        )
        subprocess.run(["cmake", "--build", folder], check=True)
    return f"qemu-aarch64 -cpu {cpu} -L /usr/aarch64-linux-gnu {worker}"


def run_with(tools, package, inputs):
    """The bytes of all outputs. `tools` are a C compiler, then the command that runs its code."""
    with tarfile.open(package) as archive:
        for member in archive:
            Path(member.name).write_bytes(archive.extractfile(member).read())
    Path("client.c").write_text(CLIENT)
    subprocess.run([tools[0], "client.c", "./mod.so", "-o", "client"], check=True)
    manifest = json.loads(Path("mod.json").read_text())
    tensors = manifest["inputs"] + manifest["outputs"]
    sizes = [str(np.prod(one["shape"]) * np.dtype(one["dtype"]).itemsize) for one in tensors]
    data = b"".join(array.tobytes() for array in inputs.values())
    return subprocess.check_output([*tools[1:], "./client", str(len(inputs)), *sizes], input=data)
