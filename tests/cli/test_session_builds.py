"""How a session builds: for many callers, in the background, and into its cache."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import hone
import numpy as np
import pytest
from conftest import assert_close, error_of, floats, reference
from conftest import hone as command
from sessions import assert_runs_alike, cached, dense_model, run_python, spying_compiler, stalls
from text_models import model_of

IN_THE_BACKGROUND = "grep -q build-for-session /proc/$PPID/cmdline"
SMALL = {"x": floats(1, 3, 16)}


@pytest.fixture
def dense():
    return dense_model()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def held_compiler(condition=IN_THE_BACKGROUND):
    """Yields a call that waits for a build to reach it, and gives its process and priority."""
    hold, held = Path("hold").absolute(), Path("held").absolute()
    hold.touch()
    waiting = f'echo $PPID $(nice) > "{held}"; while [ -e "{hold}" ]; do sleep 0.05; done'

    def reached():
        wait_until(lambda: held.exists() and held.read_text())
        return tuple(map(int, held.read_text().split()))

    try:
        with spying_compiler(f"if {condition}; then {waiting}; fi"):
            yield reached
    finally:
        hold.unlink()


def test_the_background_builds_for_the_shapes_that_come(dense, caplog):
    caplog.set_level("INFO", "hone")
    session = hone.InferenceSession(dense)

    def tasks_after(shapes):
        caplog.clear()
        assert not any(stalls(session, dense, [{"x": floats(*shape, 16)} for shape in shapes]))
        session.wait()
        return [int(record.message.split()[2]) for record in caplog.records]

    session.run(None, SMALL)
    assert caplog.records[-1].message.startswith("A quick build")
    (of_one_shape,) = tasks_after([])
    assert tasks_after([(1, 3), (1, 9)]) == [], "one odd request changes nothing"
    (of_any_length,) = tasks_after([(1, 20)])
    assert of_any_length > of_one_shape
    assert tasks_after([(1, 100), (1, 1), (1, 3)]) == []


def test_callers_are_served_while_the_background_builds(dense):
    session = hone.InferenceSession(dense)
    with held_compiler() as reached:
        session.run(None, SMALL)
        process, niceness = reached()
        assert process != os.getpid() and niceness == 19
        assert_runs_alike(session, dense, SMALL)
        del session
        assert not Path(f"/proc/{process}").exists()


def test_a_long_wait_says_why_and_holds_up_no_one_else(dense, caplog):
    session = hone.InferenceSession(dense)
    session.run(None, SMALL)
    session.wait()
    with ThreadPoolExecutor(2) as pool:
        with held_compiler("true") as reached:
            feed = {"x": floats(1, 5000, 16)}
            calls = [pool.submit(assert_runs_alike, session, dense, feed) for _ in range(2)]
            reached()
            assert_runs_alike(session, dense, SMALL)
            wait_until(lambda: "no build takes x:[1,5000,16] yet" in caplog.text)
        for call in calls:
            call.result()


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_an_exit_ends_the_background(dense, ending):
    Path("tmp").mkdir()
    script = f"""
        import os, time
        session = hone.InferenceSession("m.onnx")
        session.run(None, {{"x": np.ones((1, 2, 16), "f")}})
        while not os.path.exists("held"):
            time.sleep(0.02)
        {ending}
    """
    with held_compiler() as reached:
        run_python(script, TMPDIR=str(Path("tmp").absolute()))
        status = Path(f"/proc/{reached()[0]}/stat")
        wait_until(lambda: not any(Path("tmp").iterdir()))
        wait_until(lambda: not status.exists() or ") Z" in status.read_text())


def test_a_failure_in_the_background_is_told_once(dense, caplog):
    session = hone.InferenceSession(dense)
    with spying_compiler(f"{IN_THE_BACKGROUND} && echo no room && exit 1"):
        for _ in range(3):
            assert_runs_alike(session, dense, SMALL)
            session.wait()
    assert caplog.text.count("the quick build stays") == 1 and "no room" in caplog.text


def test_a_forked_worker_goes_on_while_its_parent_builds(dense):
    script = """
        import os
        session = hone.InferenceSession("m.onnx")
        run = lambda n: session.run(["y"], {"x": np.ones((1, n, 16), "f")})[0].sum() / n
        first = run(2)
        if (child := os.fork()) == 0:
            later = [run(3), session.wait() or run(3), run(900)]
            os._exit(not np.allclose(later, first, 1e-4))
        del session
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(script)


def shared_bytes():
    lines = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = {line[4]: line[0].split("-") for line in lines if "/SYSV" in "".join(line[5:])}
    return sum(int(end, 16) - int(start, 16) for start, end in spans.values())


def test_all_builds_share_one_copy_of_the_weights():
    weights = floats(1024, 2048)
    model = model_of("g (float[batch, n, 1024] x) => (y) { y = MatMul(x, w) }", w=weights)
    before, session = shared_bytes(), hone.InferenceSession(model)
    for shape in [(1, 4), (1, 5), (1, 6), (1, 600), (70, 1)]:
        assert_runs_alike(session, model, {"x": floats(*shape, 1024)})
        session.wait()
    assert len(cached("*/*.build")) >= 5
    for size in (shared_bytes() - before, sum(x.stat().st_size for x in cached("*/*.weights"))):
        assert weights.nbytes <= size < 1.1 * weights.nbytes


def test_a_session_outlives_its_model_and_its_cache(dense):
    session, feed = hone.InferenceSession(dense), {"x": floats(1, 900, 16)}
    wanted = reference(dense, feed)
    session.run(None, SMALL)
    session.wait()
    os.remove(dense)
    shutil.rmtree(os.environ["HONE_CACHE_DIR"])
    for _ in range(3):
        assert_close(session.run(None, feed), wanted)
        session.wait()
    assert len(cached("*/*.build")) == 2


def test_whatever_is_damaged_in_the_cache_is_made_again(dense):
    assert stalls(hone.InferenceSession(dense), dense, [SMALL]) == [1]
    files = [path for path in cached("*/*") if path.stat().st_size > 0]
    assert {path.suffix for path in files} == {"", ".build", ".note", ".weights"}
    for path in files:
        for position in (0.3, 0.9):
            whole = path.read_bytes()
            damaged = bytearray(whole)
            damaged[int(position * len(whole))] ^= 0x40
            path.write_bytes(damaged)
            assert_runs_alike(hone.InferenceSession(dense), dense, SMALL)
            path.write_bytes(whole)


def test_it_works_without_a_cache(dense, monkeypatch, caplog):
    monkeypatch.setenv("HONE_CACHE_DIR", f"{dense}/below-a-file")
    session = hone.InferenceSession(dense)
    for _ in range(2):
        assert_runs_alike(session, dense, SMALL)
        session.wait()
    assert "set HONE_CACHE_DIR" in caplog.text and "quick build stays" not in caplog.text


def test_the_cache_keeps_to_its_limit_and_to_its_own_files(monkeypatch):
    monkeypatch.setenv("HONE_CACHE_GB", "0.003")
    foreign = Path(os.environ["HONE_CACHE_DIR"], "photos", "0" * 32)
    foreign.parent.mkdir(parents=True)
    foreign.write_bytes(bytes(4 << 20))
    feed = {"x": floats(1, 512)}
    for seed in range(3):
        model = model_of(
            "g (float[1, 512] x) => (y) { y = MatMul(x, w) }", w=floats(512, 512, seed=seed)
        )
        assert_runs_alike(hone.InferenceSession(model), model, feed)
        assert sum(path.stat().st_size for path in cached("*/*") if path != foreign) <= 3e6
    assert foreign.exists()
    with spying_compiler("exit 1"):
        assert_runs_alike(hone.InferenceSession(model), model, feed)
    monkeypatch.setenv("HONE_CACHE_GB", "3 GB")
    assert "give a number of gigabytes" in error_of("compile", model)


def test_kernels_are_kept_across_ranges_and_models():
    text = "g (float[n, 64] x) => (y) { a = MatMul(x, w)  b = Relu(a)  y = Softmax(b) }"

    def new_kernels(seed, longest):
        before = set(cached("kernels/*"))
        model, feed = model_of(text, w=floats(64, 64, seed=seed)), {"x": floats(longest - 1, 64)}
        module = hone.compile(hone.load(model, dims={"n": (1, longest)}))
        assert_close(module.run(feed), reference(model, feed))
        return len(set(cached("kernels/*")) - before)

    assert new_kernels(0, 512) > 4
    assert new_kernels(1, 512) == 0
    assert new_kernels(0, 3000) == 0


def test_the_cache_changes_no_package(dense, monkeypatch):
    for name, limit in [("cold", "1"), ("warm", "1"), ("without", "0")]:
        monkeypatch.setenv("HONE_CACHE_GB", limit)
        command("compile", dense, "--dim", "batch=1", "--dim", "length=1..9", "-o", name)
    assert Path("cold").read_bytes() == Path("warm").read_bytes() == Path("without").read_bytes()


def test_processes_that_start_together_compile_once(dense):
    script = """
        import logging
        logging.basicConfig(level="INFO")
        print(hone.InferenceSession("m.onnx").run(["y"], {"x": np.ones((1, 2, 16), "f")})[0].sum())
    """
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run_python, [script] * 3))
    assert [float(one.stdout) for one in results] == pytest.approx(
        [2 * floats(16, 8).sum()] * 3, 1e-4
    )
    assert sum("A quick build" in one.stderr for one in results) == 1


def test_threads_share_a_session_while_it_widens(dense):
    session = hone.InferenceSession(dense)
    feeds = [{"x": floats(1 + number % 3, 1 + 40 * number, 16)} for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda feed: assert_runs_alike(session, dense, feed), feeds))


LONG_LOOP = """g (float[1] x, int64 trips) => (y) {
  y = Loop(trips, yes, x) <body = b (int64 i, bool c, float[1] a) => (d, e) {
    d = Identity(c)  e = Sin(a) }>
}"""


@pytest.mark.parametrize("kind", ["session", "module"])
def test_a_long_run_holds_up_no_other(kind):
    model = model_of(LONG_LOOP, yes=np.array(True))
    if kind == "session":
        session = hone.InferenceSession(model)
        run = lambda feed: session.run(None, feed)  # noqa: E731
    else:
        run = hone.compile(hone.load(model)).run
    short, long = ({"x": floats(1), "trips": np.array(trips)} for trips in (3, 30_000_000))
    run(short)
    spent = []
    other = threading.Thread(target=lambda: (run(long), spent.append(time.thread_time())))
    other.start()
    clock = time.pthread_getcpuclockid(other.ident)
    wait_until(lambda: time.clock_gettime(clock) > 0.05)
    outputs = run(short)
    meanwhile = time.clock_gettime(clock)
    other.join()
    assert meanwhile < 0.9 * spent[0]
    assert_close(outputs, reference(model, short))


def test_callers_side_by_side_draw_other_numbers():
    model = model_of("g (float[n] x) => (y) { y = RandomUniformLike<seed = 1.0>(x) }")
    feed = {"x": floats(20_000)}
    one, many = (hone.InferenceSession(model) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: many.run(None, feed)[0][0], range(100)))
    assert sorted(drawn) == sorted(one.run(None, feed)[0][0] for _ in range(100))


def test_all_modules_of_a_process_share_one_pool(dense):
    script = """
        import os
        threads = lambda: len(os.listdir("/proc/self/task"))
        before, modules = threads(), [hone.load_module("module.tar") for _ in range(5)]
        for module in modules:
            module.run({"x": np.ones((64, 64, 16), "f")})
        print(threads() - before)
    """
    command(
        "compile", dense, "--dim", "batch=64", "--dim", "length=64", "--target", "llvm -num-cores=2"
    )
    assert int(run_python(script).stdout) == min(len(os.sched_getaffinity(0)), 2) - 1
