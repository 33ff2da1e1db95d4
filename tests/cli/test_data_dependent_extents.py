"""Extents that depend on the values of the inputs."""

import subprocess
import tarfile
from pathlib import Path

import hone
import numpy as np
import pytest
from conftest import HONE, assert_close, error_of, floats, reference, run_package
from conftest import hone as command
from text_models import assert_follows, ints, model_of, one_node

ROWS_ABOVE = """
g (float[n, 24] x, float limit) => (y, picked) {
  means = ReduceMean<keepdims = 0>(x, one)
  above = Greater(means, limit)
  found = NonZero(above)
  picked = Squeeze(found, zero)
  rows = Gather(x, picked)
  product = MatMul(rows, w)
  y = Softmax(product)
}"""
COUNTING = "g (int64 n) => (y) { y = Range(zero, n, one) }"

CLIENT = r"""
#include <stdio.h>
#include <stdlib.h>
#include "mod.h"
int main(int argc, char** argv) {
  hone_default_model* model;
  if (argc != 2 || hone_default_create("mod.params", 0, &model)) return 2;
  int64_t n = atoi(argv[1]), length;
  int64_t* shapes[] = {&length};
  if (hone_default_result_shapes(model, shapes) == 0) return 3;
  if (hone_default_output_shapes(model, NULL, shapes) || length != 50) return 4;
  int64_t* y = malloc(length * sizeof *y);
  const void* inputs[] = {&n};
  void* outputs[] = {y};
  const int status = hone_default_run(model, inputs, outputs);
  if (status) return fputs(hone_default_error(status), stderr), 1;
  if (hone_default_result_shapes(model, shapes)) return 5;
  for (int i = 0; i < length; ++i) printf("%d ", (int)y[i]);
  return 0;
}
"""


def rows_above():
    return model_of(ROWS_ABOVE, zero=ints(0), one=ints(1), w=floats(24, 40))


def counting():
    return model_of(COUNTING, zero=np.int64(0), one=np.int64(1))


def limits(rows):
    return [{"x": floats(rows, 24), "limit": np.array(limit, "f")} for limit in (0, 9, -9, 0.2)]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["llvm -num-cores=1", "llvm -num-cores=2", "c"])
def test_kernels_follow_a_count_from_none_to_all(target):
    runs = limits(70) + limits(1) + limits(13)
    assert_follows(rows_above(), *runs, target=target, dims={"n": (1, 70)})


@pytest.mark.slow
def test_a_tuned_model_is_timed_on_its_samples_and_stays_right():
    model, feeds = rows_above(), limits(30)[0]
    np.savez("sample.npz", **feeds)
    flags = [model, "--dim", "n=30"]
    blind = command("tune", *flags, "--trials", 30, "-o", "blind.db")
    assert "give --sample-inputs" in blind.stdout + blind.stderr
    seeing = command("tune", *flags, "--trials", 30, "--sample-inputs", "sample.npz", "-o", "t.db")
    assert "not timed" not in seeing.stdout + seeing.stderr
    command("compile", *flags, "--tuning-records", "t.db", "--require-tuned")
    assert_close(run_package("module.tar", feeds), reference(model, feeds))


def test_a_runner_and_the_text_of_the_model_give_the_same():
    model, feeds = rows_above(), limits(30)[0]
    Path("m.ir").write_text(command("inspect", model, "--dim", "n=1..30", "--print-ir").stdout)
    command("compile", "m.ir")
    got = run_package("module.tar", feeds, "--runner", HONE.parent / "hone-worker")
    assert_close(got, reference(model, feeds))


def test_a_bound_is_asked_for_and_never_cuts_a_result():
    assert "add --max-extent N" in error_of("compile", counting())
    module = assert_follows(
        counting(), *({"n": np.array(n)} for n in (0, 50, -3, 7)), max_extent=50
    )
    with pytest.raises(hone.Error, match=r"node 'y'.* bound of 50.*--max-extent"):
        module.run({"n": np.array(51)})
    assert_close(module.run({"n": np.array(3)}), [ints(0, 1, 2)])


def test_a_c_program_learns_the_bound_before_and_the_extent_after():
    command("compile", counting(), "--max-extent", 50)
    with tarfile.open("module.tar") as package:
        for name in ["mod.so", "mod.h", "mod.params"]:
            Path(name).write_bytes(package.extractfile(name).read())
    Path("client.c").write_text(CLIENT)
    subprocess.run(["cc", "-Wall", "-Werror", "client.c", "./mod.so", "-o", "client"], check=True)
    assert subprocess.check_output(["./client", "4"], text=True) == "0 1 2 3 "
    refused = subprocess.run(["./client", "51"], capture_output=True, text=True)
    assert (refused.returncode, "bound of 50" in refused.stderr) == (1, True)


def test_firmware_is_told_to_cut_the_graph():
    flags = ["--max-extent", 9, "--target", "c", "--runtime", "crt", "--executor", "aot"]
    assert "--output-names" in error_of("compile", counting(), *flags)


DERIVED = {
    "a clip": "m = Clip(n, zero, nine) y = Range(zero, m, one)",
    "a count": "t = Greater(x, half) c = Cast<to = 7>(t) m = ReduceSum<keepdims = 0>(c) "
    "y = Range(zero, m, one)",
    "a slice": "a = Unsqueeze(n, first) y = Slice(x, a, far, second)",
    "a slice backwards": "a = Unsqueeze(n, first) y = Slice(x, a, first, second, back)",
    "the end of a slice": "a = Unsqueeze(n, first) y = Slice(x, second, a, second, two)",
    "k": "m = Clip(n, zero, nine) k = Unsqueeze(m, first) y, i = TopK(x, k)",
    "a reshape": "m = Clip(n, one, three) a = Unsqueeze(m, first) s = Concat<axis = 0>(a, back) "
    "y = Reshape(x, s)",
    "an expand": "m = Clip(n, zero, nine) a = Unsqueeze(m, first) "
    "s = Concat<axis = 0>(a, second, second) y = Expand(x, s)",
    "a tile": "m = Clip(n, zero, three) a = Unsqueeze(m, first) s = Concat<axis = 0>(second, a) "
    "y = Tile(x, s)",
    "a fill": "m = Clip(n, zero, three) a = Unsqueeze(m, first) y = ConstantOfShape(a)",
    "a compress": "m = Cast<to = 1>(n) r = ReduceSum<keepdims = 0>(x, first) c = Less(r, m) "
    "y = Compress<axis = 1>(x, c)",
}


@pytest.mark.parametrize("nodes", DERIVED.values(), ids=DERIVED)
def test_a_bound_that_the_graph_gives_needs_no_flag(nodes):
    scalars = {"zero": 0, "one": 1, "three": 3, "nine": 9}
    lists = {"first": 0, "second": 1, "two": 2, "back": -1, "far": 2**63 - 1}
    constants = {name: np.int64(value) for name, value in scalars.items()}
    constants |= {name: ints(value) for name, value in lists.items()}
    text = f"g (float[3, 10] x, int64 n) => (y) {{ {nodes} }}"
    runs = [{"x": floats(3, 10, seed=n + 20), "n": np.array(n)} for n in (2, -20, 0, 1, -3, 9, 20)]
    assert_follows(model_of(text, half=np.float32(0.5), **constants), *runs)


def test_a_whole_shape_may_be_an_input():
    model = model_of("g (float[4, 6] x, int64[3] s) => (y) { r = Reshape(x, s) y = Softmax(r) }")
    shapes = [(2, 3, 4), (0, -1, 2), (1, 1, 24), (-1, 0, 1)]
    module = assert_follows(model, *({"x": floats(4, 6), "s": ints(*s)} for s in shapes))
    with pytest.raises(hone.Error, match="node 'r'"):
        module.run({"x": floats(4, 6), "s": ints(2, 3, 5)})


def test_counts_that_must_agree_are_checked():
    text = "g (bool[8] a, bool[8] b) => (y) { i = NonZero(a) j = NonZero(b) y = Add(i, j) }"
    masks = np.arange(8) < 3, np.arange(8) > 4, np.arange(8) > 3
    module = assert_follows(model_of(text), {"a": masks[0], "b": masks[1]})
    with pytest.raises(hone.Error, match=r"node 'y' needs"):
        module.run({"a": masks[0], "b": masks[2]})


@pytest.mark.parametrize("shape", [(), (1,), (7,), (3, 1, 5), (0, 4)])
def test_non_zero_of_any_rank(shape):
    x = (floats(*shape) > 0).astype(np.int32) if shape else np.array(1, np.int32)
    model, feeds = one_node("NonZero", [x])
    assert_follows(model, feeds, {"x0": np.asarray(x * 0)})


def test_an_empty_tensor_takes_a_shape_that_is_given_at_run_time():
    model = model_of("g (float[0, 3, 4] x, int64[3] s) => (y) { y = Reshape<allowzero = 1>(x, s) }")
    module = hone.compile(hone.load(model))
    for shape in ((3, 4, 0), (12, 0, 1)):
        assert module.run({"x": floats(0, 3, 4), "s": np.array(shape)})[0].shape == shape
    with pytest.raises(hone.Error):
        module.run({"x": floats(0, 3, 4), "s": np.array([3, 4, 1])})
