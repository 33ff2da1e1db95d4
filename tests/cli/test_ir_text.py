import shutil
from pathlib import Path

import numpy as np
import pytest
import test_tflite_quantized as quantized
from conftest import (
    SHARED,
    assert_close,
    error_of,
    floats,
    hone,
    reference,
    run_package,
    save_model,
)
from onnx import helper

PUBLIC = sorted(SHARED.glob("models/public/*.inputs.npz")) or [
    pytest.param(None, marks=pytest.mark.skip(reason="../shared/models is absent"))
]
MICRO = ["--target", "cmsis-nn,c -mcpu=cortex-m55"]


def printed(path, *flags):
    return hone("inspect", path, "--print-ir", *flags).stdout


def dumped(model, *flags):
    hone("compile", model, "--dump-code", "relay", *flags)
    return Path(shutil.move("module.tar.relay", "dumped.relay")).read_text()


@pytest.mark.parametrize("inputs", PUBLIC, ids=lambda path: path and path.name.split(".")[0])
@pytest.mark.slow
def test_print_parse_print_is_a_fixed_point(inputs):
    model = str(inputs).removesuffix(".inputs.npz")
    shapes = " ".join(f"{name}:{list(x.shape)}" for name, x in np.load(inputs).items() if x.ndim)
    imported = printed(model, "--input-shapes", shapes)
    Path("m.relay").write_text(imported)
    assert printed("m.relay") == imported
    for flags in (["--target", "c", "-f", "mlf"], MICRO):
        prepared = dumped(model, "--input-shapes", shapes, *flags)
        assert printed("dumped.relay") == prepared
        assert dumped("dumped.relay", *flags) == prepared
        assert dumped("m.relay", *flags) == prepared


@pytest.mark.parametrize("flags", [[], ["--executor", "aot"]], ids=["graph", "aot"])
def test_text_tunes_and_compiles_like_its_model(cnn, flags):
    text = dumped(cnn[0], *flags)
    Path("m.relay").write_bytes((text + "// edited\n").replace("\n", "\r\n").encode("utf-8-sig"))
    hone("tune", "m.relay", "-o", "t.db", "--trials", 4)
    hone(
        "compile", cnn[0], "--tuning-records", "t.db", "--require-tuned", "-o", "model.tar", *flags
    )
    hone("compile", "m.relay", "--tuning-records", "t.db", "--require-tuned")
    assert Path("module.tar").read_bytes() == Path("model.tar").read_bytes()
    assert_close(run_package("module.tar", cnn[1]), reference(*cnn))


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_lines_may_end_in_any_way(end):
    model = save_model("m.onnx", [helper.make_node("Neg", ["x"], ["y"])], {"x": floats(2)})
    text = hone("inspect", model, "--print-ir").stdout
    Path("m.relay").write_bytes(text.replace("\n", end).encode())
    assert hone("inspect", "m.relay", "--print-ir").stdout == text


def test_any_name_survives():
    name = "it's \\x41 = %0\n}\u00e9"
    model = save_model("m.onnx", [helper.make_node("Neg", [name], ["y"])], {name: floats(2)})
    Path("m.relay").write_text(printed(model))
    assert (
        hone("inspect", "m.relay").stdout.splitlines()[2]
        == hone("inspect", model).stdout.splitlines()[2]
    )


def test_an_external_module_travels_in_the_text():
    model, _ = quantized.write(quantized.products, np.int8)
    assert "module 'cmsis-nn' c serializable=1 dso-exportable=1 runnable=0 = " in dumped(
        model, *MICRO
    )
    hone("compile", "dumped.relay", "--target", "c -mcpu=cortex-m55", "-o", "again.tar")
    assert Path("again.tar").read_bytes() == Path("module.tar").read_bytes()


def test_a_module_that_is_not_serializable_is_a_placeholder_or_an_error(cnn):
    hone("compile", cnn[0], "--dump-code", "built")
    assert (
        "runnable=1 = <not serializable, so this text cannot be parsed back>"
        in Path("module.tar.built").read_text()
    )
    assert "module 'host' of type 'llvm'" in error_of("compile", "module.tar.built", "-o", "m.tar")
    assert "module 'host' of type llvm" in error_of(
        "compile", cnn[0], "--dump-code", "built", "--strict-ir"
    )
    hone("compile", cnn[0], "--target", "c", "--dump-code", "built", "--strict-ir")
    assert printed("module.tar.built") == Path("module.tar.built").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("hone-ir 1", "hone-ir 2", "upgrade hone"),
        ("= relu(", "= relax(", "there is no operator 'relax'"),
        ("float32[1,10] = matmul", "float32[1,11] = matmul", "its type is float32[1,10]"),
        ("@f0(%0, ", "@f0(", "operand 0 must be"),
        ("data #0 = ", "data #0 = AAAA", "its data has"),
        ("data #0", "// data #0", "values of this constant are missing"),
    ],
)
def test_a_mistake_is_named_with_its_line(cnn, old, new, cause):
    text = dumped(cnn[0])
    assert old in text
    Path("m.relay").write_text(text.replace(old, new, 1))
    error = error_of("compile", "m.relay")
    assert "m.relay: line " in error
    assert cause in error
