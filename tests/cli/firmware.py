"""Builds a Model Library Format archive into a program, for this machine or a bare Cortex-M55."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wno-type-limits", "-O2"]
CORTEX_M55 = ["arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"]

needs_board = pytest.mark.skipif(
    not (shutil.which(CORTEX_M55[0]) and shutil.which("qemu-system-arm")),
    reason="needs arm-none-eabi-gcc and qemu-system-arm",
)

HOST = r"""
#include <stdio.h>
static void say(const char* text) { fputs(text, stdout); }
static int test(void);
int main(void) { return test(); }
"""

# No start files and no system calls: a reference to the heap or to a file would not link.
BOARD = r"""
static void ask_host(int operation, const void* argument) {
  __asm__ volatile("mov r0, %0\nmov r1, %1\nbkpt 0xab"
                   : : "r"(operation), "r"(argument) : "r0", "r1", "memory");
}
static void say(const char* text) { ask_host(4, text); }
static int test(void);
static void fault(void) { ask_host(0x18, 0); }
static void reset(void) {
  *(volatile unsigned*)0xe000ed88 |= 0xfu << 20; /* Turns on floating point and MVE. */
  __asm__ volatile("dsb\nisb");
  int (*volatile after_that)(void) = test;
  ask_host(0x18, after_that() == 0 ? (void*)0x20026 : 0);
}
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20080000, reset, fault, fault};
"""

MEMORY = """
SECTIONS {
  .vectors 0 : { KEEP(*(.vectors)) }
  .text : { *(.text*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  .rodata 0x60000000 : { *(.rodata*) }
  .data : { *(.data*) }
  .bss : { *(.bss*) }
}
"""

TEST = r"""
#include "tvmgen_default.h"
%(tensors)s
static void print(const void* tensor, unsigned size) {
  for (const unsigned char* byte = tensor; size-- > 0; ++byte) {
    const char digits[] = {"0123456789abcdef"[*byte >> 4], "0123456789abcdef"[*byte & 15], 0};
    say(digits);
  }
}
static int test(void) {
  %(call)s
  %(prints)s
  return 0;
}
"""

INVOKE = """
  static int64_t workspace[TVMGEN_DEFAULT_WORKSPACE_SIZE / 8 + 2];
  workspace[sizeof workspace / 8 - 1] = 42;
  if (hone_default_invoke(workspace, (const void* const*)tensors, tensors + INPUTS)) return 1;
  if (workspace[sizeof workspace / 8 - 1] != 42) return 1;
"""


def unpack(archive):
    shutil.rmtree("mlf", ignore_errors=True)
    with tarfile.open(archive) as members:
        for member in members:
            path = Path("mlf", member.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(members.extractfile(member).read())
    return json.loads(Path("mlf/mod.json").read_text())


def c_bytes(data):
    return "{" + ",".join(map(str, data)) + "}"


def run_archive(archive, inputs, call=INVOKE, on_board=False, libraries=()):
    """`call` is C that runs the model on `tensors`, the first INPUTS of which are the inputs."""
    manifest = unpack(archive)
    outputs = [np.zeros(one["shape"], one["dtype"]) for one in manifest["outputs"]]
    arrays = [inputs[one["name"]] for one in manifest["inputs"]] + outputs
    tensors = [
        f"static union {{ unsigned char bytes[{x.nbytes}]; double d; }} t{i}"
        f" = {{{c_bytes(x.tobytes())}}};"
        for i, x in enumerate(arrays)
    ]
    tensors.append(
        f"static void* tensors[] = {{{', '.join(f'&t{i}' for i in range(len(arrays)))}}};"
    )
    tensors.append(f"enum {{ INPUTS = {len(inputs)} }};")
    prints = [f"print(tensors[INPUTS + {i}], {x.nbytes});" for i, x in enumerate(outputs)]
    parts = {"tensors": "\n".join(tensors), "call": call, "prints": "\n".join(prints)}
    Path("main.c").write_text((BOARD if on_board else HOST) + TEST % parts)
    code = sorted(Path("mlf/codegen/host").glob("*/*.[co]"))
    build = [
        *STRICT,
        "-Imlf/codegen/host/include",
        "main.c",
        *code,
        *libraries,
        "-lm",
        "-o",
        "firmware",
    ]
    if on_board:
        Path("memory.ld").write_text(MEMORY)
        subprocess.run([*CORTEX_M55, "-nostartfiles", "-Tmemory.ld", *build], check=True)
        board = ["-M", "mps3-an547", "-display", "none", "-nic", "none", "-kernel", "firmware"]
        console = ["-chardev", "stdio,id=out", "-semihosting-config", "enable=on,chardev=out"]
        command = ["qemu-system-arm", *board, *console]
    else:
        subprocess.run(["cc", *build], check=True)
        command = ["./firmware"]
    data = bytes.fromhex(
        subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=300)
    )
    pieces = np.split(np.frombuffer(data, np.uint8), np.cumsum([x.nbytes for x in outputs])[:-1])
    return [piece.view(x.dtype).reshape(x.shape) for piece, x in zip(pieces, outputs, strict=True)]
