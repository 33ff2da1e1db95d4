import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import hone
import numpy as np
import pytest
from conftest import (
    HONE,
    ROOT,
    assert_close,
    floats,
    hone_json,
    reference,
    rows_of,
    run_package,
    save_model,
)
from conftest import hone as command
from onnx import helper


def test_the_documented_flow_matches_onnx_runtime(cnn):
    path, inputs = cnn
    model = hone.load(path)
    progress = []
    with hone.PassContext(config={"relay.FuseOps.link_params": 1}):
        tasks = hone.extract_tasks(model, target="llvm")
        db = hone.tune_tasks(tasks, database="t.db", trials=20, callback=progress.append)
        module = hone.compile(model, target="llvm", database=db, require_tuned=True)
    assert_close(module.run(inputs), reference(path, inputs))
    assert (
        progress[-1].trials
        == db.record_count()
        == hone_json("db", "stats", "t.db")["records"]
        == 20
    )
    assert {report.task for report in progress} == {task.name for task in tasks}
    with pytest.raises(hone.Error, match="link-params"):
        hone.compile(model, database=db, require_tuned=True)

    module.save("m.tar")
    command(
        "compile",
        path,
        "--pass-config",
        "relay.FuseOps.link_params=1",
        "--tuning-records",
        "t.db",
        "-o",
        "same.tar",
    )
    assert Path("m.tar").read_bytes() == Path("same.tar").read_bytes()
    assert_close(hone.load_module(Path("m.tar")).run(inputs), run_package("m.tar", inputs), 0)


def test_contexts_nest_and_belong_to_their_thread(cnn):
    model = hone.load(cnn[0])

    def tasks():
        return len(hone.extract_tasks(model))

    fused = tasks()
    with hone.PassContext(opt_level=0), ThreadPoolExecutor() as pool:
        assert tasks() > fused == pool.submit(tasks).result()
        with hone.PassContext():
            assert tasks() == fused
        assert tasks() > fused
    with hone.PassContext(disabled_pass=["FuseOps"], config={"relay.FuseOps.link_params": True}):
        assert tasks() > fused


def test_shards_of_a_list_and_tasks_of_two_models_share_a_database(cnn):
    relu = save_model("relu.onnx", [helper.make_node("Relu", ["x"], ["y"])], {"x": ["n", 8]})
    models = [hone.load(cnn[0]), hone.load(relu, {"x": (3, 8)})]
    tasks = [task for model in models for task in hone.extract_tasks(model, {"kind": "llvm"})]
    halves = [hone.tune_tasks(tasks[k::2], f"{k}.db", trials=len(tasks[k::2])) for k in range(2)]
    whole = hone.Database("all.db")
    assert whole.merge(*halves, hone.tune_tasks([], "none.db")) == len(tasks)
    for model in models:
        hone.compile(model, database=["none.db", whole], require_tuned=True)
    with pytest.raises(hone.Error, match="the tasks are for both"):
        hone.tune_tasks(tasks + hone.extract_tasks(models[1], "llvm -num-cores=77"), "t.db")


@pytest.mark.slow
def test_an_exception_in_the_callback_leaves_a_job_that_resumes(cnn, caplog):
    tasks = hone.extract_tasks(hone.load(cnn[0]))

    def stop(progress):
        if progress.trials > 10:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        hone.tune_tasks(tasks, "t.db", trials=40, time_budget=timedelta(hours=1), callback=stop)
    assert 10 < hone.Database("t.db").record_count() < 40
    for _ in range(2):
        assert "finished before" not in caplog.text
        assert hone.tune_tasks(tasks, "t.db", trials=40, time_budget="1h").record_count() == 40
    assert "finished before" in caplog.text


@pytest.mark.slow
def test_ctrl_c_raises_keyboard_interrupt_and_keeps_the_rounds(cnn):
    script = f"""
import hone, sys
tasks = hone.extract_tasks(hone.load({cnn[0]!r}))
try:
    hone.tune_tasks(tasks, "t.db", time_budget="1h", callback=lambda _: print(flush=True))
except KeyboardInterrupt:
    sys.exit(42)
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment
    ) as job:
        for _ in range(6):
            job.stdout.readline()
        job.send_signal(signal.SIGINT)
        job.communicate(timeout=60)
    assert job.returncode == 42
    assert hone_json("status", "t.db")["jobs"][0]["stop_cause"] == "interrupted"
    assert rows_of("t.db", "SELECT count(*) >= 6 FROM trials") == [(1,)]


def test_other_threads_run_during_a_long_call(cnn):
    """The runner cannot start until another thread of this process has written to it."""
    os.mkfifo("gate")
    tasks = hone.extract_tasks(hone.load(cnn[0]))
    runner = (
        f"cat gate >/dev/null && rm gate && touch gate && exec '{HONE.with_name('hone-worker')}'"
    )
    opener = threading.Timer(0.2, Path("gate").write_text, ["open"])
    opener.start()
    assert hone.tune_tasks(tasks, "t.db", trials=5, runner=runner).record_count() == 5


def test_threads_share_a_module_and_get_arrays_of_their_own(cnn):
    path, inputs = cnn
    module = hone.compile(hone.load(path))
    batches = [{"x": floats(*inputs["x"].shape, seed=seed)} for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(module.run, batches))
    for batch, result in zip(batches, results, strict=True):
        assert_close(result, reference(path, batch))


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_any_type_and_layout_goes_in_and_out(dtype, shape):
    x = (np.arange(np.prod(shape)) % 3).reshape(shape).astype(dtype)
    model = save_model("m.onnx", [helper.make_node("Transpose", ["x"], ["y"])], {"x": x})
    module = hone.compile(hone.load(model))
    assert module.inputs == (hone.TensorInfo("x", dtype, shape),)
    for given in (x, x.copy(order="F"), x.astype(">f8")):
        assert_close(module.run({"x": given}), [x.T], 0)


def test_bad_calls_raise_what_is_wrong(cnn):
    path, inputs = cnn
    model = hone.load(path)
    module = hone.compile(model)
    tasks = hone.extract_tasks(model)
    hone.tune_tasks(tasks, "t.db", trials=1)
    for call, message in [
        (lambda: hone.load("absent.onnx"), "absent.onnx"),
        (lambda: hone.load(path, {"x": [-1]}), "shape of x"),
        (lambda: hone.extract_tasks(model, "llvm -mcpu=znver33"), "did you mean"),
        (lambda: hone.compile(model, database="absent.db"), "absent.db"),
        (lambda: hone.tune_tasks(tasks, "u.db", time_budget="soon"), "not a duration"),
        (lambda: hone.tune_tasks(tasks, "u.db", time_budget=0), "above zero"),
        (lambda: hone.tune_tasks(tasks, "u.db", trials=0), "at least 1"),
        (lambda: hone.tune_tasks(tasks, path), "not a database"),
        (lambda: hone.load_module(path), "cnn.onnx"),
        (lambda: module.run({"y": inputs["x"]}), r"inputs are \['x'\]"),
        (lambda: module.run({"x": inputs["x"][0]}), "shape"),
        (lambda: module.run({"x": inputs["x"].astype("f8") / 3}), "astype"),
        (lambda: module.save("t.db"), "is a database"),
        (lambda: module.save(path), "overwrite"),
    ]:
        with pytest.raises(hone.Error, match=message):
            call()
    with (
        hone.PassContext(config={"relay.FuseOps.link": 1}),
        pytest.raises(hone.Error, match="did you"),
    ):
        hone.extract_tasks(model)
    with pytest.raises(TypeError, match="hone.load"):
        hone.compile(path)


def test_the_public_names_are_the_documented_ones():
    manual = (ROOT / "docs/python.md").read_text()
    names = {name for name in dir(hone) if not name.startswith("_")}
    assert names == {*hone.__all__, "ray", "te"}
    assert [name for name in names if f"hone.{name}" not in manual] == []
