"""Packages whose inputs may have any shape within ranges."""

import json
import subprocess
import tarfile
from pathlib import Path

import hone
import numpy as np
import pytest
from conftest import HONE, assert_close, error_of, floats, reference, run_package, save_model
from conftest import hone as command
from scripted_worker import runner_flags
from sequences import ENCODER_DIMS, WIDTH, encoder, node
from text_models import assert_follows, ints, model_of

# Takes a batch and a length as arguments, feeds stdin to the model, and writes its output.
CLIENT = r"""
#include <stdio.h>
#include <stdlib.h>
#include "mod.h"
int main(int argc, char** argv) {
  hone_default_model* model;
  if (argc != 3 || hone_default_create("mod.params", 0, &model)) return 2;
  const int64_t shape[] = {atoi(argv[1]), atoi(argv[2]), 32};
  const int64_t* shapes[] = {shape};
  int64_t result[3];
  int64_t* results[] = {result};
  const int status = hone_default_output_shapes(model, shapes, results);
  if (status) return fputs(hone_default_error(status), stderr), 1;
  const size_t in = shape[0] * shape[1] * shape[2] * 4, out = result[0] * result[1] * result[2] * 4;
  void* inputs[] = {malloc(in)};
  void* outputs[] = {malloc(out)};
  if (fread(inputs[0], in, 1, stdin) != 1) return 3;
  if (hone_default_run(model, (const void* const*)inputs, outputs) == 0) return 4;
  if (hone_default_run_shaped(model, shapes, (const void* const*)inputs, outputs)) return 5;
  return fwrite(outputs[0], out, 1, stdout) != 1;
}
"""
SHAPES = [(1, 1), (1, 17), (3, 5), (4, 48)]


def assert_follows_reference(package, model, tolerance=1e-4):
    module = hone.load_module(package)
    for shape in SHAPES:
        inputs = {"x": floats(*shape, WIDTH)}
        assert_close(module.run(inputs), reference(model, inputs), tolerance)


def member_of(package, name):
    with tarfile.open(package) as archive:
        return archive.extractfile(name).read()


def save_samples(lengths):
    Path("samples").mkdir()
    for number, length in enumerate(lengths):
        np.savez(f"samples/{number}.npz", x=floats(1, length, WIDTH, seed=number))
    return "samples"


@pytest.mark.parametrize("target", ["llvm", pytest.param("c", marks=pytest.mark.slow)])
def test_a_c_program_passes_shapes(target):
    model = encoder()
    command("compile", model, *ENCODER_DIMS, "--target", target)
    for name in ["mod.so", "mod.h", "mod.params"]:
        Path(name).write_bytes(member_of("module.tar", name))
    Path("client.c").write_text(CLIENT)
    subprocess.run(["cc", "-Wall", "-Werror", "client.c", "./mod.so", "-o", "client"], check=True)
    for shape in SHAPES:
        x = floats(*shape, WIDTH)
        got = subprocess.check_output(["./client", *map(str, shape)], input=x.tobytes())
        y = np.frombuffer(got, np.float32).reshape(*shape, -1)
        assert_close([y], reference(model, {"x": x}))
    refused = subprocess.run(["./client", "1", "49"], capture_output=True, text=True)
    assert "'length'" in refused.stderr and "1..48" in refused.stderr


def test_the_command_takes_shapes_from_its_arrays_here_and_remotely():
    model = encoder()
    command("compile", model, *ENCODER_DIMS)
    inputs = {"x": floats(2, 7, WIDTH)}
    for flags in [[], ["--runner", HONE.parent / "hone-worker"]]:
        assert_close(run_package("module.tar", inputs, *flags), reference(model, inputs))
    np.savez("long.npz", x=floats(5, 7, WIDTH))
    message = error_of("run", "module.tar", "-i", "long.npz")
    assert "'batch'" in message and "1..4" in message


def test_python_takes_ranges():
    model = encoder()
    module = hone.compile(hone.load(model, dims={"batch": (1, 4), "length": (1, 48)}))
    assert module.inputs[0].shape == (-1, -1, WIDTH)
    module.save("m.tar")
    assert_follows_reference("m.tar", model)
    with pytest.raises(hone.Error, match=r"'length'.*1\.\.48"):
        module.run({"x": floats(1, 49, WIDTH)})


def test_single_extents_give_the_static_package():
    model = encoder()
    command("compile", model, "--dim", "batch=2", "--dim", "length=9", "-o", "dims.tar")
    command("compile", model, "--input-shapes", f"x:[2,9,{WIDTH}]", "-o", "shapes.tar")
    assert Path("dims.tar").read_bytes() == Path("shapes.tar").read_bytes()
    assert json.loads(member_of("dims.tar", "mod.json"))["format"] == 1


def test_a_configuration_file_lists_ranges():
    model = encoder()
    Path("ranges.json").write_text(json.dumps({"dim": ["batch=1..4", "length = 1 .. 48"]}))
    command("compile", model, "--config", "ranges")
    assert_follows_reference("module.tar", model)


def test_all_versions_share_one_copy_of_the_weights():
    model = encoder()
    command("compile", model, *ENCODER_DIMS)
    assert len(member_of("module.tar", "mod.params")) < 1.1 * Path(model).stat().st_size


def test_an_unnamed_dimension_is_named_by_its_axis():
    model = save_model("m.onnx", [node("Softmax", ["x"], ["y"])], {"x": [3, None]})
    command("compile", model, "--dim", "x[1]=1..40")
    inputs = {"x": floats(3, 21)}
    assert_close(run_package("module.tar", inputs), reference(model, inputs))


def test_a_dimension_that_follows_from_others_needs_no_flag():
    nodes = [node("Concat", ["a", "b"], ["both"], axis=0), node("Mul", ["both", "mask"], ["y"])]
    model = save_model("m.onnx", nodes, {"a": ["m"], "b": ["n"], "mask": ["total"]})
    command("compile", model, "--dim", "m=0..9", "--dim", "n=1..9")
    inputs = {"a": floats(4), "b": floats(7), "mask": floats(11)}
    assert_close(run_package("module.tar", inputs), reference(model, inputs))
    np.savez("bad.npz", **(inputs | {"mask": floats(12)}))
    assert "'mask'" in error_of("run", "module.tar", "-i", "bad.npz")


@pytest.mark.slow
def test_an_image_may_have_any_size():
    nodes = [
        node("Conv", ["x", "w1"], ["c1"], pads=[1, 1, 1, 1], strides=[2, 2]),
        node("MaxPool", ["c1"], ["pooled"], kernel_shape=[2, 2]),
        node("Resize", ["pooled", "", "scales"], ["large"], mode="linear"),
        node("ConvTranspose", ["large", "w2"], ["y"], strides=[2, 2]),
    ]
    scales = np.float32([1, 1, 2, 2])
    weights = {"w1": floats(16, 3, 3, 3), "w2": floats(16, 4, 3, 3), "scales": scales}
    model = save_model("m.onnx", nodes, {"x": [1, 3, "h", "w"]}, weights)
    module = hone.compile(hone.load(model, dims={"h": (4, 40), "w": (4, 40)}))
    for size in [(4, 4), (9, 40), (31, 6)]:
        inputs = {"x": floats(1, 3, *size)}
        assert_close(module.run(inputs), reference(model, inputs))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--dim", "batch=1..4"], ["'length'", "--dim"]),
        ([*ENCODER_DIMS, "--dim", "lenght=3"], ["'lenght'", "'length'"]),
        (["--dim", "batch=4..1", "--dim", "length=2"], ["'batch'", "lesser first"]),
        (["--dim", "batch=1-4"], ["'batch=1-4'", "length=1..512"]),
        ([*ENCODER_DIMS, "--dim", "batch=2"], ["'batch'", "twice"]),
        ([*ENCODER_DIMS, "--runtime", "crt"], ["runtime cpp", "one value"]),
    ],
)
def test_a_bad_range_is_explained(flags, words):
    message = error_of("compile", encoder(), *flags)
    assert [word for word in words if word not in message] == [], message


def test_ir_text_keeps_its_ranges():
    model = encoder()
    command("compile", model, *ENCODER_DIMS, "--dump-code", "relay", "-o", "first.tar")
    command("compile", "first.tar.relay", "-o", "second.tar")
    assert_follows_reference("second.tar", model)


@pytest.mark.slow
def test_tuned_buckets_apply_and_lock():
    model = encoder()
    samples = ["--sample-inputs", save_samples([5, 6, 30])]
    command("tune", model, *ENCODER_DIMS, *samples, "--trials", 300, "-o", "t.db")
    records = ["--tuning-records", "t.db", "--require-tuned", "--write-lock", "t.lock"]
    command("compile", model, *ENCODER_DIMS, *records, "-o", "tuned.tar")
    assert_follows_reference("tuned.tar", model)
    command("compile", model, *ENCODER_DIMS, "--lock", "t.lock", "-o", "locked.tar")
    assert Path("locked.tar").read_bytes() == Path("tuned.tar").read_bytes()
    assert len(member_of("tuned.tar", "mod.params")) < 1.1 * Path(model).stat().st_size


@pytest.mark.slow
def test_an_error_budget_holds_at_other_shapes():
    model = encoder()
    budget = [*ENCODER_DIMS, "--max-error", "3e-3"]
    samples = ["--sample-inputs", save_samples([5, 16, 30, 41])]
    command("tune", model, *budget, *samples, "--trials", 40, "-o", "t.db", *runner_flags(HONE))
    command("compile", model, *budget, "--tuning-records", "t.db", "--report", "r.json")
    tasks = json.loads(Path("r.json").read_text())["tasks"]
    assert any(":int16" in task["name"] for task in tasks)
    module = hone.load_module("module.tar")
    for shape in SHAPES:
        inputs = {"x": floats(*shape, WIDTH)}
        (got,), (want,) = module.run(inputs), reference(model, inputs)
        assert 1e-5 < np.linalg.norm(got - want) / np.linalg.norm(want) < 1.25 * 3e-3


@pytest.mark.parametrize("dtype", ["float", "double", "int32", "int64"])
@pytest.mark.parametrize("flags", ["reverse = 0", "reverse = 1, exclusive = 1"])
def test_a_running_sum_follows_its_run(dtype, flags):
    text = f"g ({dtype}[b, n, 3] x) => (y) {{ y = CumSum<{flags}>(x, axis) }}"
    kind = {"float": "float32"}.get(dtype, dtype)
    runs = [{"x": (9 * floats(b, n, 3)).astype(kind)} for b, n in [(1, 1), (2, 7), (3, 5000)]]
    assert_follows(model_of(text, axis=np.int64(-2)), *runs, dims={"b": (1, 3), "n": (0, 8192)})


def test_shifts_beyond_a_short_run_do_not_multiply_the_code():
    """Each doubles the reads of a long run, though those of a short one stay few."""
    nodes, constants = "end = Shape(x0)  ", {"start": ints(0, 0), "up": np.float32([1, 4])}
    for step in range(20):
        constants[f"by{step}"] = ints(0, 400 + step * step, 0, 0)
        nodes += f"""p{step} = Pad(x{step}, by{step})  s{step} = Slice(p{step}, start, end)
          x{step + 1} = Add(x{step}, s{step})  """
    text = f'g (float[2, n] x0) => (y) {{ {nodes} y = Resize<mode = "linear">(x20, , up) }}'
    assert_follows(model_of(text, **constants), {"x0": floats(2, 4000)}, dims={"n": (1, 4096)})


def test_a_result_of_one_column_is_not_taken_for_one_in_blocks(caplog):
    text = """g (float[1, n, 1] x) => (y) {
      e = Exp(x)  rows = Squeeze(e, last)  row = Gather(rows, zero)  y = Unsqueeze(row, axes) }"""
    model = model_of(text, last=ints(2), zero=np.int64(0), axes=ints(0, 2))
    assert_follows(model, {"x": floats(1, 9, 1)}, dims={"n": (1, 99)})
    assert "plain, slow loops" not in caplog.text


ENDS = {"first": (0, 1), "last": (-1, 2**63 - 1)}


def with_end_row(end, rest):
    text = f"g (float[n, 4] x) => (y) {{ row = Slice(x, start, stop)  {rest} }}"
    start, stop = ENDS[end]
    return model_of(text, start=ints(start), stop=ints(stop), zero=ints(0), at=ints(0)[None])


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize(
    "rest",
    [
        "y = Sub(x, row)",
        "y = Sub(row, x)",
        "shape = Shape(x)  y = Expand(row, shape)",
        "above = Greater(x, row)  y = Where(above, row, x)",
    ],
)
def test_an_end_row_broadcasts_though_its_tensor_may_be_empty(end, rest):
    runs = [{"x": floats(n, 4)} for n in (9, 0, 1, 2)]
    assert_follows(with_end_row(end, rest), *runs, dims={"n": (0, 9)})


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("rest", ["y = Squeeze(row, zero)", "y = ScatterND(x, at, row)"])
def test_only_the_empty_run_lacks_an_end_row(end, rest):
    runs = [{"x": floats(n, 4)} for n in (9, 1)]
    module = assert_follows(with_end_row(end, rest), *runs, dims={"n": (0, 9)})
    with pytest.raises(hone.Error, match=r"node 'y' needs \S*min\(1,n\) to be"):
        module.run({"x": floats(0, 4)})


@pytest.mark.parametrize("start", [-3, -9, -20, -(2**63)])
def test_a_tail_is_as_long_as_its_run_allows(start):
    text = "g (float[n] x) => (y) { y = Slice(x, start, stop) }"
    model = model_of(text, start=ints(start), stop=ints(2**63 - 1))
    assert_follows(model, *({"x": floats(n)} for n in (9, 0, 2, 3, 4)), dims={"n": (0, 9)})
