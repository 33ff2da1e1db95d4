import os
import shlex
import tarfile
from pathlib import Path

import hone as api
import numpy as np
import pytest
from conftest import (
    assert_close,
    assert_matches_reference,
    error_of,
    floats,
    hone,
    run_package,
    save_model,
)
from onnx import helper
from tflite_models import Writer


@pytest.fixture
def dynamic():
    inputs = {"a:0": ["batch", 3], "b": ["batch", 3]}
    return save_model("m.onnx", [helper.make_node("Add", inputs, ["y"])], inputs)


def test_an_unbound_dimension_prints_a_flag_that_works(dynamic):
    message = error_of("compile", dynamic)
    assert "m.onnx" in message
    assert "'batch'" in message
    hone("compile", dynamic, *shlex.split(message[message.index("--input-shapes") :]))


def test_one_shape_binds_a_shared_symbol(dynamic):
    inputs = {"a:0": floats(5, 3), "b": floats(5, 3, seed=1)}
    assert_matches_reference(dynamic, inputs, "--input-shapes", "a:0: [5, 3]")


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ("a0:[1,3]", "did you mean 'a:0'"),
        ("b:[1,4]", "fixes dimension 1 of 'b' at 3"),
        ("b:[1]", "has 2 dimensions"),
        ("b:[-1,3]", "give a range with --dim"),
        ("b:1,3", "write it like"),
        ("b:[99999999999,3]", "exceeds the limit"),
    ],
)
def test_bad_shapes(dynamic, shapes, cause):
    assert cause in error_of("compile", dynamic, "--input-shapes", shapes)


@pytest.mark.parametrize(
    "args",
    [[], ["tune", "m.onnx"], ["tune", "m", "-o", "d", "--time-budget", "5x"], ["run", "p", "--no"]],
)
def test_bad_usage(args):
    assert hone(*args, status=2).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com", "git lfs pull"),
        (b"PK\3\4", "zip archive"),
        (b"\xff" * 9, "not an"),
    ],
)
def test_files_that_are_no_model(content, cause):
    Path("m.onnx").write_bytes(content)
    message = error_of("compile", "m.onnx")
    assert "m.onnx" in message
    assert cause in message


def test_a_wrong_extension_or_a_cut_file_is_named(cnn):
    writer = Writer()
    writer.op("RELU", [floats(3)], np.float32)
    assert "this is a TFLite model; rename it" in error_of("compile", writer.save("m.onnx"))
    hone("compile", writer.save("model"))
    Path("m.tflite").write_bytes(Path(cnn[0]).read_bytes())
    assert "this is an ONNX model; rename it" in error_of("compile", "m.tflite")
    for name, source in [("cut.tflite", "model"), ("cut.onnx", cnn[0])]:
        Path(name).write_bytes(Path(source).read_bytes()[:100])
        assert "cut short" in error_of("compile", name)


def test_an_absurd_shape_is_refused():
    nodes = [helper.make_node("ConstantOfShape", "s", "t"), helper.make_node("Exp", "t", "y")]
    model = save_model("m.onnx", nodes, {}, {"s": [2**20, 2**20]})
    assert "exceeds the limit" in error_of("compile", model)


def test_what_is_unsupported_is_named():
    nodes = [
        helper.make_node("Det", "x", "t", name="first"),
        helper.make_node("Det", "t", "u", name="second"),
        helper.make_node("StringSplit", "u", "y"),
    ]
    message = error_of("compile", save_model("m.onnx", nodes, {"x": [2, 2]}))
    assert "'Det' x2 (at 'first', 'second'), 'StringSplit' x1" in message
    writer = Writer()
    writer.op("SKIP_GRAM", [writer.op("LSH_PROJECTION", [floats(3)], np.float32)], np.int64)
    assert "'LSH_PROJECTION' x1 (at 't1'), 'SKIP_GRAM' x1" in error_of("compile", writer.save())
    odd = helper.make_node("Relu", "x", "y", slope=1)
    assert "attribute 'slope'" in error_of("compile", save_model("m.onnx", [odd], {"x": [2]}))


def test_paths_are_checked_before_any_work(cnn):
    model, _ = cnn
    whole = Path(model).read_bytes()
    assert "gone.db: No such file" in error_of("compile", model, "--tuning-records", "gone.db")
    assert "no/m.tar: cannot write" in error_of("compile", model, "-o", "no/m.tar")
    assert "would overwrite it" in error_of("compile", model, "-o", f"./{model}")
    foreign = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    assert "cannot time its code" in error_of(
        "tune", model, "-o", "t.db", "--target", f"llvm -mtriple={foreign}-linux-gnu"
    )
    assert "no C compiler here that links" in error_of(
        "tune", model, "-o", "t.db", "--target", "llvm -mtriple=x86_64-linux-musl"
    )
    assert [path.name for path in Path().iterdir()] == [model]
    assert Path(model).read_bytes() == whole


def test_npz_is_converted_exactly_or_refused():
    x = floats(3, 5)
    hone("compile", save_model("m.onnx", [helper.make_node("Neg", "x", "y")], {"x": x}))
    for spelling in [np.asfortranarray(x), x.astype(">f4"), x.astype(np.float64)]:
        assert_close(run_package("module.tar", {"x": spelling}), [-x])
    for arrays, cause in [
        ({"x": x.T}, "its shape is [5,3]"),
        ({"x": x.astype(np.float64) / 3}, 'astype("float32")'),
        ({"x": x.astype(str)}, "is not supported"),
        ({"X": x}, "did you mean 'x'"),
    ]:
        np.savez("in.npz", **arrays)
        assert cause in error_of("run", "module.tar", "-i", "in.npz")


def test_a_damaged_package_is_refused(cnn):
    hone("compile", cnn[0])
    whole = Path("module.tar").read_bytes()
    Path("short.tar").write_bytes(whole[: len(whole) // 2])
    assert "short.tar: not a whole tar" in error_of("run", "short.tar")
    Path("flipped.tar").write_bytes(whole[:2000] + b"\xff" * 99 + whole[2099:])
    assert "mod.so is damaged" in error_of("run", "flipped.tar")
    with tarfile.open("module.tar") as package:
        params = package.getmember("mod.params")
    middle = params.offset_data + params.size // 2
    Path("zeroed.tar").write_bytes(whole[:middle] + bytes(512) + whole[middle + 512 :])
    assert "zeroed.tar: mod.params is damaged" in error_of("run", "zeroed.tar")
    with pytest.raises(api.Error, match="mod.params is damaged"):
        api.load_module("zeroed.tar")
