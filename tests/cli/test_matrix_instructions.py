"""The matrix instructions of Arm under QEMU and in llvm-mca, and AMX under a handler of SIGILL."""

import os
import platform
import re
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from budgets import fronts_in
from conftest import HONE, error_of, floats, hone, reference, rows_of, run_package, save_model
from onnx import helper
from other_cpus import arm_runner
from test_precision import ERRORS, distance, mixed_network

node = helper.make_node

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine"),
]

N1 = "-mtriple=aarch64-linux-gnu -mcpu=neoverse-n1"
V2 = "-mtriple=aarch64-linux-gnu -mcpu=neoverse-v2"
AMX = "-mattr=+amx-int8,+amx-bf16"
# The rest of its instructions are those that any machine here has.
XEON = "-mcpu=sapphirerapids -mattr=-avx512f,-avxvnni"


@pytest.fixture(scope="module")
def runners(tmp_path_factory):
    library = tmp_path_factory.mktemp("amx") / "amx_emulator.so"
    source = Path(__file__).with_name("amx_emulator.c")
    flags = ["-O2", "-shared", "-fPIC", "-ftls-model=initial-exec", "-mno-red-zone"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    amx = shlex.join(["env", f"LD_PRELOAD={library}", str(HONE.with_name("hone-worker"))])
    return {
        N1: arm_runner(tmp_path_factory, "neoverse-n1"),
        V2: arm_runner(tmp_path_factory, "max,sve=off"),
        AMX: amx,
        XEON: amx,
    }


def assembly_of(model, target, *flags):
    hone("compile", model, "--target", f"llvm {target}", "--dump-code", "asm", *flags)
    return Path("module.tar.asm").read_text()


def dense(rows, depth, columns):
    """`rows` may be a name."""
    weights = {"w": floats(depth, columns), "b": floats(columns)}
    nodes = [node("Gemm", ["x", "w", "b"], ["y"])]
    return save_model("dense.onnx", nodes, {"x": [rows, depth]}, weights)


def convolution():
    nodes = [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
    return save_model("conv.onnx", nodes, {"x": [1, 128, 28, 28]}, {"w": floats(128, 128, 3, 3)})


@pytest.mark.parametrize("target", [N1, V2, AMX], ids=["n1", "v2", "amx"])
def test_the_property_tests_pass_there(runners, target):
    tests = ["DotProducts.*", "*NarrowLayers.Sampled*"]
    operators = ["*matmul", "conv"] if target == AMX else ["*"]
    tests += [f"*EveryOperator.Sampled*/{operator}" for operator in operators]
    settings = {"HONE_TEST_TARGET": target, "HONE_TEST_RUNNER": runners[target]}
    result = subprocess.run(
        [HONE.with_name("hone-tests"), "--gtest_filter=" + ":".join(tests)],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-2000:]
    assert result.stdout.count("[       OK ]") >= 10


@pytest.mark.parametrize(
    ("target", "precision", "instructions"),
    [
        (V2, "int8", ["\tsmmla", "usmmla"]),
        (V2, "bfloat16", ["bfmmla"]),
        (N1, "float16", [r"fmla\tv\d+\.8h"]),
        (AMX, "int8", ["tdpbssd", "tdpbusd"]),
        (AMX, "bfloat16", ["tdpbf16ps"]),
    ],
)
def test_convolutions_and_attention_take_them(runners, target, precision, instructions):
    model, inputs = mixed_network()
    assembly = assembly_of(model, f"{target} -num-cores=2", "--precision", precision)
    assert all(re.search(instruction, assembly) for instruction in instructions)
    (got,) = run_package("module.tar", inputs, "--runner", runners[target])
    least, most = ERRORS[precision]
    assert least < distance(got, reference(model, inputs)[0]) < most


@pytest.mark.parametrize(
    ("target", "precision"),
    [(V2, "int8"), (V2, "bfloat16"), (N1, "float16"), (AMX, "int8"), (AMX, "bfloat16")],
)
def test_attention_of_any_length_takes_them(runners, target, precision):
    nodes = [
        node("MatMul", ["x", "w"], ["values"]),
        node("Transpose", ["x"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["x", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "values"], ["y"]),
    ]
    model = save_model("m.onnx", nodes, {"x": [2, "length", 72]}, {"w": floats(72, 48)})
    flags = ["--precision", precision, "--dim", "length=1..150"]
    assembly = assembly_of(model, f"{target} -num-cores=1", *flags)
    assert len(re.findall(r"mmla|tdpb|fmla\tv\d+\.8h", assembly)) > 10
    for length in (1, 5, 33, 83, 150):
        inputs = {"x": floats(2, length, 72) / 4}
        (got,) = run_package("module.tar", inputs, "--runner", runners[target])
        assert distance(got, reference(model, inputs)[0]) < ERRORS[precision][1]


@pytest.mark.parametrize(
    ("target", "precision", "instruction"),
    [(V2, "int8", "usdot"), (V2, "bfloat16", "bfmmla"), (AMX, "bfloat16", "tdpbf16ps")],
)
def test_weights_of_four_bits_take_them_and_are_stored_once(
    runners, target, precision, instruction
):
    sizes = {"K": 256, "N": 128, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    nibbles = np.random.default_rng(0).integers(0, 256, (128, 8, 16), np.uint8)
    constants = {"nibbles": nibbles, "scales": floats(128 * 8)}
    nodes = [node("MatMulNBits", ["x", "nibbles", "scales"], ["y"], **sizes)]
    model = save_model("m.onnx", nodes, {"x": ["rows", 256]}, constants)
    flags = ["--precision", precision, "--dim", "rows=1..64"]
    assert instruction in assembly_of(model, f"{target} -num-cores=1", *flags)
    with tarfile.open("module.tar") as archive:
        assert archive.getmember("mod.params").size < 1.1 * Path(model).stat().st_size
    for rows in (1, 47):
        inputs = {"x": floats(rows, 256)}
        (got,) = run_package("module.tar", inputs, "--runner", runners[target])
        assert distance(got, reference(model, inputs)[0]) < ERRORS[precision][1]


def cycles_of(lines, cpu):
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=200"]
    report = subprocess.check_output(command, input="\n".join(lines), text=True)
    return int(re.search(r"Total Cycles: +(\d+)", report)[1])


@pytest.mark.parametrize("model", [lambda: dense(128, 384, 1536), convolution], ids=["bert", "3x3"])
@pytest.mark.parametrize(
    ("target", "precision", "instruction"),
    [
        (N1, "int8", "sdot"),
        (N1, "float16", "fmla"),
        (V2, "int8", "smmla"),
        (V2, "bfloat16", "bfmmla"),
    ],
)
def test_an_inner_loop_is_near_the_peak_in_a_model_of_the_core(
    model, target, precision, instruction
):
    assembly = assembly_of(model(), f"{target} -num-cores=1", "--precision", precision)
    loops = re.findall(r"^(\.LBB\w+):.*\n((?:[\t ].*\n)*?)\tb\.\w+\t\1\n", assembly, re.MULTILINE)
    lines = max((body for _, body in loops), key=lambda body: body.count(instruction)).splitlines()
    products = [line for line in lines if instruction in line]
    assert len(products) >= 16
    assert not [line for line in lines if "[sp" in line or "[x29" in line]
    cpu = target.split("=")[-1]
    assert cycles_of(products, cpu) / cycles_of(lines, cpu) >= 0.85


@pytest.mark.parametrize(
    ("target", "offered", "left_out"),
    [
        (N1, {"int8", "float16", "int8-split3"}, {"int16", "bfloat16", "bfloat16-split3"}),
        (V2, {"int8", "bfloat16", "int8-split2", "bfloat16-split3"}, {"int16"}),
        (XEON, {"int16", "bfloat16", "int8-split3", "bfloat16-split3"}, {"float16"}),
    ],
    ids=["n1", "v2", "amx"],
)
def test_a_job_measures_the_options_that_can_pay_there(runners, target, offered, left_out):
    model = dense(40, 96, 64)
    Path("samples").mkdir()
    for seed in range(6):
        np.savez(f"samples/{seed}.npz", x=floats(40, 96, seed=seed))
    flags = ["--target", f"llvm {target} -num-cores=1", "--max-error", 1e-3]
    runner = ["--runner", runners[target]]
    hone("tune", model, *flags, *runner, "--sample-inputs", "samples", "--trials", 12, "-o", "t.db")
    assert rows_of("t.db", "SELECT DISTINCT outcome FROM trials") == [("timed",)]
    (layer,) = fronts_in("t.db")[0]["layers"]
    errors = {option["name"]: option["variance"] ** 0.5 for option in layer["options"]}
    assert offered <= errors.keys() and not left_out & errors.keys()
    assert 0 < errors["int8-split3"] < errors["int8"] / 50
    hone("compile", model, *flags, "--tuning-records", "t.db")
    inputs = {"x": floats(40, 96, seed=9)}
    assert (
        distance(run_package("module.tar", inputs, *runner)[0], reference(model, inputs)[0])
        < 1.25e-3
    )


def test_amx_is_no_default_but_a_job_checks_it(runners):
    model, flags = dense(40, 96, 64), ["--precision", "int8"]
    assert "tdpb" not in assembly_of(model, XEON, *flags)
    run_package("module.tar", {"x": floats(40, 96)})  # So the package does not ask for it.
    job = ["--target", f"llvm {XEON}", "--runner", runners[AMX], "--trials", 4, "-o", "t.db"]
    hone("tune", model, *flags, *job)
    in_tiles = "SELECT DISTINCT outcome FROM trials WHERE trace LIKE '%product 64 1 0%'"
    assert rows_of("t.db", in_tiles) == [("timed",)]


def test_where_linux_refuses_amx_the_next_variant_runs_or_the_error_says_so(runners):
    model, inputs = dense(40, 96, 64), {"x": floats(40, 96)}
    refusing = ["--runner", f"AMX_REFUSED=1 {runners[AMX]}"]
    assembly_of(model, AMX, "--precision", "int8")
    (want,) = run_package("module.tar", inputs, "--runner", runners[AMX])
    assert "amx-int8" in error_of("run", "module.tar", "-i", "in.npz", *refusing)
    variants = f"-mcpu=x86-64 -variants=sapphirerapids {AMX}"
    assert "tdpbssd" in assembly_of(model, variants, "--precision", "int8")
    assert distance(run_package("module.tar", inputs, *refusing)[0], want) < 1e-5


def test_a_forked_child_and_its_threads_keep_the_tiles(runners):
    assembly_of(dense(64, 96, 256), f"{AMX} -num-cores=2", "--precision", "bfloat16")
    script = """if True:
        import os, hone, numpy as np
        module = hone.load_module("module.tar")
        x = np.ones((64, 96), np.float32)
        want = module.run({"x": x})[0]
        if os.fork() == 0:
            os._exit(int(not np.array_equal(module.run({"x": x})[0], want)))
        raise SystemExit(os.wait()[1] != 0)"""
    preloading = shlex.split(runners[AMX])[:-1]
    settings = os.environ | {"PYTHONPATH": str(HONE.parents[1] / "python")}
    subprocess.run([*preloading, sys.executable, "-c", script], env=settings, check=True)
