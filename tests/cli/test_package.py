"""The package, as a C program sees it."""

import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close, floats, hone, reference, run_package, save_model
from onnx import helper

# Feeds stdin to the model through buffers that are aligned to a float and no more.
CLIENT = r"""
#include <stdio.h>
#include "mod.h"
static _Alignas(64) float in[1 + 3 * 17 * 13], out[1 + 10];
int main(int argc, char** argv) {
  hone_net_model* model;
  int status = hone_net_create(argc > 1 ? argv[1] : NULL, 0, &model);
  if (status) return fputs(hone_net_error(status), stderr), 1;
  if (fread(in + 1, sizeof in - 4, 1, stdin) != 1) return 2;
  const void* inputs[] = {in + 1};
  void* outputs[] = {out + 1};
  if (hone_net_run(model, NULL, outputs) == 0 || hone_net_run(model, inputs, outputs)) return 3;
  hone_net_destroy(model);
  return fwrite(out + 1, sizeof out - 4, 1, stdout) != 1;
}
"""

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def build_client(model, *flags, compiler="cc"):
    hone("compile", model, "--module-name", "net", *flags)
    with tarfile.open("module.tar") as package:
        assert package.getnames() == ["mod.so", "mod.h", "mod.params", "mod.json"]
        for member in package:
            Path(member.name).write_bytes(package.extractfile(member).read())
    Path("client.c").write_text(CLIENT)
    subprocess.run(
        [compiler, "-Wall", "-Werror", "client.c", "./mod.so", "-o", "client"], check=True
    )


def run_client(cnn, *command):
    result = subprocess.run(command, input=cnn[1]["x"].tobytes(), capture_output=True, timeout=300)
    if result.returncode == 0:
        assert_close([np.frombuffer(result.stdout, np.float32)[None]], reference(*cnn))
        return "right"
    assert result.returncode == 1
    return result.stderr.decode()


def test_c_interface(cnn):
    build_client(cnn[0])
    assert run_client(cnn, "./client", "mod.params") == "right"
    assert "cannot open" in run_client(cnn, "./client", "gone.params")
    assert "another library" in run_client(cnn, "./client", "mod.json")
    Path("short.params").write_bytes(Path("mod.params").read_bytes()[:-1])
    assert "cut short" in run_client(cnn, "./client", "short.params")

    dynamic = subprocess.check_output(["readelf", "-dW", "--dyn-syms", "mod.so"], text=True)
    assert set(re.findall(r"library: \[(lib\w+)", dynamic)) <= {"libc", "libm", "libpthread"}
    defined = re.findall(r"GLOBAL +DEFAULT +\d+ (\w+)", dynamic)
    assert defined
    assert all(name.startswith("hone_net_") for name in defined)


def test_linked_parameters_need_no_file(cnn):
    build_client(cnn[0], "--pass-config", "relay.FuseOps.link_params=1")
    assert Path("mod.params").stat().st_size < 100
    assert run_client(cnn, "./client") == "right"


@on_x86
@needs("qemu-x86_64")
def test_an_old_cpu_gets_an_error_or_its_own_code(cnn):
    emulated = ["qemu-x86_64", "-cpu", "Nehalem", "./client", "mod.params"]
    build_client(cnn[0], "--target", "llvm -mcpu=haswell")
    assert "this CPU lacks avx" in run_client(cnn, *emulated)
    build_client(cnn[0], "--target", "llvm -mcpu=nehalem")
    assert run_client(cnn, *emulated) == "right"


@on_x86
@needs("qemu-aarch64", "aarch64-linux-gnu-gcc")
def test_neon_code_gives_the_same_result(cnn):
    target = "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -num-cores=2"
    build_client(cnn[0], "--target", target, compiler="aarch64-linux-gnu-gcc")
    emulated = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./client", "mod.params"]
    assert run_client(cnn, *emulated) == "right"


def test_names_from_the_model_stay_text():
    name = '*/ #error "$(x)" ??/\n\\é'
    x = floats(5)
    node = helper.make_node("Neg", [name], [name + "2"], name=name)
    hone("compile", save_model("m.onnx", [node], {name: x}, outputs=[name + "2"]))
    assert_close(run_package("module.tar", {name: x}), [-x])


def test_timing_profile_and_dumps(cnn):
    hone("compile", cnn[0], "--dump-code", "relay,tir,asm")
    assert "= conv(" in Path("module.tar.relay").read_text()
    assert "vector v" in Path("module.tar.tir").read_text()
    assert "kernel_0:" in Path("module.tar.asm").read_text()

    lines = hone("run", "module.tar", "--print-time", "--profile").stdout.splitlines()
    assert {line.split()[4] for line in lines[1:5]} == {"k0", "k1", "k2", "k3"}
    assert lines[-3] == "Execution time summary:"
    mean, median, longest, shortest, _ = map(float, lines[-1].split())
    assert 0 < shortest <= min(mean, median) <= max(mean, median) <= longest


VERIFIER = r"""
#include <stdio.h>
#include "mod.h"
int main(int argc, char** argv) {
  return fputs(hone_net_error(hone_net_verify(argv[1])), stdout) < 0;
}
"""


@pytest.mark.parametrize("flags", [[], ["--runtime", "crt"]])
def test_the_c_interface_verifies_the_parameters(cnn, flags):
    def verdict(*path):
        return subprocess.check_output(["./verifier", *path], text=True)

    build_client(cnn[0], *flags)
    Path("verifier.c").write_text(VERIFIER)
    subprocess.run(["cc", "verifier.c", "./mod.so", "-o", "verifier"], check=True)
    assert verdict("mod.params") == "success"
    assert "parameter file" in verdict("gone.params")
    whole = Path("mod.params").read_bytes()
    for position in (0, 64, len(whole) // 2, len(whole) - 1):
        damaged = bytearray(whole)
        damaged[position] ^= 0x80
        Path("bad.params").write_bytes(damaged)
        assert "damaged" in verdict("bad.params")
    build_client(cnn[0], *flags, "--pass-config", "relay.FuseOps.link_params=1")
    assert verdict() == "success"
