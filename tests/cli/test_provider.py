"""hone as a provider inside ONNX Runtime."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hone
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import HONE as PROGRAM
from conftest import ROOT, assert_close, floats, reference
from conftest import hone as run_hone
from scripted_worker import runner_flags
from text_models import model_of

HONE, CPU = "HoneExecutionProvider", "CPUExecutionProvider"
DENSE = "g (float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w)  y = Relu(a) }"
THROUGH_STRINGS = """g (float[n, 64] x) => (float[n, 64] y) {
  a = MatMul(x, w)  text = Cast<to=8>(a)  b = Cast<to=1>(text)  c = MatMul(b, w)  y = Add(a, c)
}"""


@pytest.fixture(scope="module", autouse=True)
def registered():
    ort.register_execution_provider_library(HONE, hone.provider_library())
    yield
    ort.unregister_execution_provider_library(HONE)


def session_of(model, config=None, **settings):
    options = ort.SessionOptions()
    options.enable_profiling = True
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    providers = [(HONE, {key: str(value) for key, value in settings.items()}), CPU]
    return ort.InferenceSession(model, options, providers=providers, enable_fallback=False)


def providers_of_nodes(session):
    events = json.loads(Path(session.end_profiling()).read_text())
    ran = {e["name"]: e["args"]["provider"] for e in events if "provider" in e.get("args", {})}
    return sorted(ran.values())


def assert_runs(session, model, rows=(1, 7)):
    for count in rows:
        feed = {"x": floats(count, 64)}
        assert_close(session.run(None, feed), reference(model, feed))


@pytest.mark.parametrize("as_bytes", [False, True])
def test_many_threads_share_a_whole_model(as_bytes):
    w = floats(64, 64)
    model = model_of(DENSE, w=w)
    session = session_of(Path(model).read_bytes() if as_bytes else model)
    inputs = [floats(rows, 64) for rows in (1, 7, 40, 0, 700) * 6]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(
            inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs), strict=True
        ):
            assert_close(got, [np.maximum(x @ w, 0)])
    assert providers_of_nodes(session) == [HONE]


def test_strings_stay_with_onnx_runtime_between_two_parts():
    model = model_of(THROUGH_STRINGS, w=floats(64, 64))
    session = session_of(model)
    assert_runs(session, model)
    assert providers_of_nodes(session) == [CPU, CPU, HONE, HONE]


def test_a_small_part_without_a_product_is_left_alone():
    model = model_of("g (float[n, 64] x) => (float[n, 64] y) { a = Exp(x)  y = Add(a, x) }")
    session = session_of(model)
    assert_runs(session, model)
    assert providers_of_nodes(session) == [CPU, CPU]


def test_a_branch_and_a_sequence_stay_inside_their_part():
    text = """g (float[n, 64] x) => (float[n, 64] y) {
      pair = SequenceConstruct(x, x)  first = SequenceAt(pair, zero)
      total = ReduceSum<keepdims=0>(first)  up = Greater(total, none)
      y = If(up) <then_branch = a () => (float[n, 64] p) { p = MatMul(x, w) },
                  else_branch = b () => (float[n, 64] q) { q = Neg(x) }>
    }"""
    model = model_of(text, w=floats(64, 64), zero=np.int64(0), none=np.float32(0))
    session = session_of(model)
    for feed in ({"x": sign * np.abs(floats(3, 64))} for sign in (1, -1)):
        assert_close(session.run(None, feed), reference(model, feed))
    assert providers_of_nodes(session) == [HONE]


def test_what_hone_cannot_build_still_runs(monkeypatch, capfd):
    model = model_of(DENSE, w=floats(64, 64))
    monkeypatch.setenv("PATH", "")
    assert_runs(session_of(Path(model).read_bytes()), model)
    assert capfd.readouterr().err.count("runs on ONNX Runtime") == 1


def test_a_bad_index_is_an_error_and_the_session_goes_on():
    text = "g (int64[n] i) => (float[n, 64] y) { x = Gather(w, i)  y = MatMul(x, w) }"
    w = floats(64, 64)
    session = session_of(model_of(text, w=w))
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"i": np.array([64])})
    assert_close(session.run(None, {"i": np.array([5])}), [w[[5]] @ w])


def test_an_output_may_be_bound_to_its_input():
    w, x = floats(64, 64), floats(50, 64)
    session, buffer = session_of(model_of(DENSE, w=w)), ort.OrtValue.ortvalue_from_numpy(x.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", buffer)
    binding.bind_ortvalue_output("y", buffer)
    session.run_with_iobinding(binding)
    assert_close([buffer.numpy()], [np.maximum(x @ w, 0)])


def test_weights_that_the_options_replace_are_those_that_run():
    model, other, x = model_of(DENSE, w=floats(64, 64)), floats(64, 64, seed=1), floats(3, 64)
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="m.data")
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(other)
    options.add_external_initializers(["w"], [value])
    session = ort.InferenceSession(model, options, providers=[HONE, CPU])
    assert_close(session.run(None, {"x": x}), [np.maximum(x @ other, 0)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_eror": 0.1}, "no such option"),
        ({"max_error": "1%"}, "is not a number"),
        ({"max_error": 2}, "below 1"),
        ({"database": "none.db"}, "none.db"),
        ({"dims": "rows=1..8"}, "rows"),
    ],
)
def test_a_bad_option_is_an_error(settings, message):
    with pytest.raises(Exception, match=message):
        session_of(model_of(DENSE, w=floats(64, 64)), **settings)


def test_a_budget_for_a_split_model_is_an_error():
    with pytest.raises(Exception, match=r"whole model.*\(Cast\) is left out"):
        session_of(model_of(THROUGH_STRINGS, w=floats(64, 64)), max_error=0.01)


@pytest.mark.slow
def test_the_plan_of_the_file_applies_though_onnx_runtime_rewrites_it():
    text = "g (float[256, 512] x) => (float[256, 512] y) { a = MatMul(x, w)  y = Add(a, b) }"
    model, feed = model_of(text, w=floats(512, 512), b=floats(512)), {"x": floats(256, 512)}
    Path("samples").mkdir()
    for seed in range(8):
        np.savez(f"samples/{seed}.npz", x=floats(256, 512, seed=seed))
    budget = ("--max-error", "0.05", *runner_flags(PROGRAM))
    run_hone("tune", model, "-o", "t.db", "--trials", "8", "--sample-inputs", "samples", *budget)
    wanted = hone.InferenceSession(model, database="t.db", max_error=0.05).run(None, feed)
    got = session_of(model, database="t.db", max_error=0.05).run(None, feed)
    np.testing.assert_array_equal(got, wanted)
    assert not np.allclose(got, reference(model, feed), atol=1e-3)


@pytest.mark.parametrize("text", [DENSE, THROUGH_STRINGS], ids=["whole", "split"])
@pytest.mark.parametrize("embeds", ["0", "1"])
def test_a_context_model_loads_without_a_compiler_or_a_cache(text, embeds, monkeypatch):
    model = model_of(text, w=floats(64, 64))
    Path("out").mkdir()
    config = {"enable": "1", "embed_mode": embeds, "file_path": "out/built.onnx"}
    session_of(model, {f"ep.context_{key}": value for key, value in config.items()}, dims="n=1..8")
    Path("out").rename("moved")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("HONE_CACHE_DIR", "empty")
    session = session_of("moved/built.onnx")
    assert_runs(session, model)
    assert HONE in providers_of_nodes(session)
    assert not Path("empty").exists()


@pytest.mark.slow
def test_a_program_in_cpp_needs_no_python():
    w = floats(64, 64)
    (runtime,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    Path("libonnxruntime.so.1").symlink_to(runtime)
    headers = ROOT / "build/onnxruntime/include/onnxruntime/core/session"
    source = ROOT / "tests/cli/programs/provider_host.cc"
    subprocess.run(
        ["c++", "-std=c++17", f"-I{headers}", source, runtime, "-Wl,-rpath,.", "-o", "host"],
        check=True,
    )
    command = ["./host", hone.provider_library(), model_of(DENSE, w=w)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert_close([np.array(printed.split(), "f")], [np.maximum(w.sum(axis=0), 0)])


PRIVATE_BYTES = """
import re, sys, hone, numpy as np, onnxruntime as ort
ort.register_execution_provider_library("HoneExecutionProvider", hone.provider_library())
def private_bytes():
    return 1024 * int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = private_bytes()
session = ort.InferenceSession(sys.argv[1], providers=["HoneExecutionProvider"])
session.run(None, {"x0": np.ones((1, 512), "f")})
print(private_bytes() - before)
"""


def test_the_shared_copy_of_the_weights_is_the_only_one():
    weights = {f"w{i}": floats(512, 512, seed=i) / 23 for i in range(64)}
    products = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(64))
    model = model_of(f"g (float[1, 512] x0) => (float[1, 512] x64) {{ {products} }}", **weights)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    grown = subprocess.check_output([sys.executable, "-c", PRIVATE_BYTES, model], env=environment)
    assert int(grown) < Path(model).stat().st_size / 2


def value_in(path, declared):
    kind = declared.type.WhichOneof("value")
    read, convert = {
        "tensor_type": (onnx.TensorProto, onnx.numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, onnx.numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, onnx.numpy_helper.to_optional),
    }[kind]
    return convert(read.FromString(path.read_bytes()))


def assert_passes(case, providers):
    graph, data = onnx.load(case / "model.onnx").graph, case / "test_data_set_0"
    feed = {x.name: value_in(data / f"input_{i}.pb", x) for i, x in enumerate(graph.input)}
    options = ort.SessionOptions()
    options.log_severity_level = 4
    session = ort.InferenceSession(
        case / "model.onnx", options, providers=providers, enable_fallback=False
    )
    for i, got in enumerate(session.run(None, feed)):
        wanted = value_in(data / f"output_{i}.pb", graph.output[i])
        pairs = zip(got, wanted, strict=True) if isinstance(wanted, list) else [(got, wanted)]
        for one, other in pairs:
            if other is None or other.dtype.kind != "f":
                np.testing.assert_array_equal(one, other, strict=True)
            else:
                tolerance = max(1e-5, 2 * np.finfo(other.dtype).eps)
                np.testing.assert_allclose(one, other, 1e-3, tolerance, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("share", range(4))
def test_no_operator_case_fails_that_passes_on_onnx_runtime(share):
    cases = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())[share::4]
    passed, failures = 0, {}
    for case in cases:
        try:
            assert_passes(case, [CPU])
        except Exception:
            continue
        try:
            assert_passes(case, [HONE, CPU])
            passed += 1
        except Exception as error:
            failures[case.name] = str(error)
    assert failures == {}
    assert passed > len(cases) / 2
