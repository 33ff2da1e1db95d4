"""--runner, through a real sshd on loopback and through an emulated board."""

import getpass
import os
import platform
import shlex
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    HONE,
    ROOT,
    assert_close,
    error_of,
    floats,
    hone,
    hone_json,
    reference,
    rows_of,
    run_package,
    save_model,
)
from onnx import helper
from other_cpus import arm_runner

pytestmark = pytest.mark.slow

WORKER = shlex.quote(str(HONE.with_name("hone-worker")))
ARM = "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -num-cores=2"


def descendants(pid, name=""):
    """Those whose name starts with `name`. Any may end meanwhile."""
    found = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                with suppress(OSError):
                    if Path(f"/proc/{child}/comm").read_text().startswith(name):
                        found.append(child)
                found += descendants(child, name)
    return found


class Sshd:
    def __init__(self, folder):
        self.program = shutil.which("sshd", path=f"/usr/sbin:{ROOT}/build/sshd/usr/sbin")
        assert self.program, "there is no sshd; run scripts/test"
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.config = folder / "sshd_config"
        self.config.write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\n"
            "StrictModes no\nUsePAM no\nLogLevel ERROR\n"
        )
        known = folder / "known_hosts"
        known.write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        self.ssh = (
            f"ssh -F none -i {folder}/user -o UserKnownHostsFile={known} -o BatchMode=yes "
            f"-p {self.port} {getpass.getuser()}@127.0.0.1"
        )
        self.runner = f"{self.ssh} HONE_HOST=board {shlex.quote(WORKER)}"
        self.start()

    def start(self):
        command = [self.program, "-D", "-e", "-f", self.config]
        if os.geteuid() == 0:
            # As root it wants a folder and an account for its unprivileged half. They go into
            # mounts of its own, which leaves the machine as it is.
            accounts = self.config.with_name("passwd")
            accounts.write_text("root::0:0::/:/bin/sh\nsshd:x:65534:65534::/:/bin/false\n")
            script = 'mount -t tmpfs none /run && mkdir /run/sshd && mount --bind "$0" /etc/passwd'
            command = [
                "unshare",
                "--mount",
                "sh",
                "-c",
                f'{script} && exec "$@"',
                accounts,
                *command,
            ]
        self.process = subprocess.Popen(command)
        for _ in range(200):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        pytest.fail("sshd did not start")

    def drop_connections(self):
        for pid in descendants(self.process.pid, "sshd"):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def stop(self):
        # Frozen first, so that no client gets back in between.
        self.process.send_signal(signal.SIGSTOP)
        self.drop_connections()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def sshd(tmp_path):
    server = Sshd(tmp_path)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the cross compiler is installed on x86-64 only")
    return arm_runner(tmp_path_factory, "cortex-a72")


def start_tuning(*arguments):
    command = [HONE, "tune", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def read_until(job, text):
    assert any(text in line for line in job.stdout), f"the job ended before printing {text!r}"


def outcomes(database):
    return rows_of(
        database,
        "SELECT outcome, count(*), count(DISTINCT workload || code_hash) FROM trials GROUP BY 1",
    )


def test_a_model_is_tuned_and_run_over_ssh(cnn, sshd):
    model, inputs = cnn
    tuning = hone("tune", model, "-o", "t.db", "--trials", 30, "--runner", sshd.runner)
    assert "whole model" in tuning.stdout
    assert hone_json("db", "stats", "t.db")["hosts"] == {"board": 30}
    hone("tune", model, "-o", "t.db", "--trials", 10, "--runner", sshd.runner)
    assert outcomes("t.db") == [("timed", 40, 40)]
    hone("compile", model, "--tuning-records", "t.db", "--require-tuned", "-o", "m.tar")
    assert_close(run_package("m.tar", inputs, "--runner", sshd.runner), reference(model, inputs))
    timing = hone("run", "m.tar", "--runner", sshd.runner, "--print-time", "--profile").stdout
    assert "conv" in timing and float(timing.split()[-4]) > 0
    assert hone_json("db", "revalidate", "t.db", "--runner", sshd.runner)["revalidated"] == 0
    assert hone_json("db", "revalidate", "t.db")["revalidated"] > 0


def test_dropped_connections_and_a_reboot_cost_no_candidate(cnn, sshd):
    job = start_tuning(cnn[0], "-o", "t.db", "--trials", 150, "--runner", sshd.runner)
    for _ in range(2):
        read_until(job, "sum of kernels")
        sshd.drop_connections()
        read_until(job, "connecting again")
    read_until(job, "sum of kernels")
    sshd.stop()
    read_until(job, "Connection refused")
    sshd.start()
    output = job.communicate()[0]
    assert job.returncode == 0, output
    assert "whole model, median" in output
    assert outcomes("t.db") == [("timed", 150, 150)]


def test_ctrl_c_does_not_wait_for_a_board_that_is_gone(cnn, sshd):
    job = start_tuning(cnn[0], "-o", "t.db", "--time-budget", "1h", "--runner", sshd.runner)
    read_until(job, "sum of kernels")
    sshd.stop()
    read_until(job, "Connection refused")
    job.send_signal(signal.SIGINT)
    assert "All is saved" in job.communicate(timeout=30)[0]
    assert [outcome for outcome, *_ in outcomes("t.db")] == ["timed"]


def test_a_candidate_that_ends_the_worker_is_not_taken_for_a_dropped_connection(sshd):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = save_model("m.onnx", [node], {"x": [256, 512]}, {"w": floats(512, 512)})
    flags = ["--trials", 3, "--timeout", "0.00001", "--runner", sshd.runner]
    error = error_of("tune", model, "-o", "t.db", *flags)
    assert "no trial was valid" in error and "connecting again" not in error
    assert outcomes("t.db") == [("timed_out", 3, 3)]


def test_a_slow_line_is_not_a_slow_kernel(cnn):
    job = start_tuning(
        cnn[0], "-o", "t.db", "--trials", 40, "--timeout", 0.5, "--runner", f"cat | {WORKER}"
    )
    read_until(job, "sum of kernels")
    relays = descendants(job.pid, "cat")
    assert relays
    for signum in (signal.SIGSTOP, signal.SIGCONT):
        for pid in relays:
            os.kill(pid, signum)
        time.sleep(2 if signum == signal.SIGSTOP else 0)
    job.communicate()
    assert outcomes("t.db") == [("timed", 40, 40)]


def test_an_aarch64_board_is_tuned_for_from_here(cnn, board):
    model, inputs = cnn
    flags = ["--target", ARM, "--runner", board]
    hone("tune", model, "-o", "t.db", "--trials", 16, *flags)
    assert outcomes("t.db") == [("timed", 16, 16)]
    hone(
        "compile",
        model,
        "--target",
        ARM,
        "--tuning-records",
        "t.db",
        "--require-tuned",
        "-o",
        "m.tar",
    )
    assert_close(run_package("m.tar", inputs, "--runner", board), reference(model, inputs))
    assert "aarch64" in error_of("run", "m.tar")


def test_the_boards_cpu_is_checked_against_the_target(cnn, board):
    command = ["tune", cnn[0], "-o", "t.db", "--runner", board]
    error = error_of(*command)
    assert "it is aarch64, not x86_64" in error and '--target "llvm -mtriple=aarch64' in error
    assert "lacks dotprod" in error_of(*command, "--target", ARM.replace("a72", "a76"))
    assert "num-cores is 999" in error_of(*command, "--target", ARM.replace("=2", "=999"))
    assert not Path("t.db").exists()
    hone("compile", cnn[0], "-o", "m.tar")
    assert "is aarch64" in error_of("run", "m.tar", "--runner", board)


@pytest.mark.parametrize(
    ("runner", "message"),
    [
        ("no-such-program", "gave no worker (exit status 127)"),
        ("yes", "prints something other than hone-worker"),
        ("echo hone-worker protocol 99; cat", "speaks protocol 99"),
    ],
)
def test_a_runner_that_gives_no_worker_is_an_error_at_once(cnn, runner, message):
    assert message in error_of("tune", cnn[0], "-o", "t.db", "--runner", runner)
    assert not Path("t.db").exists()


def test_a_login_banner_and_empty_tensors_pass_through():
    nodes = [helper.make_node("Relu", ["x"], ["y"]), helper.make_node("Not", ["b"], ["z"])]
    inputs = {"x": floats(0, 3), "b": np.array([True, False])}
    model = save_model("m.onnx", nodes, inputs, outputs=("y", "z"))
    hone("compile", model, "-o", "m.tar")
    outputs = run_package("m.tar", inputs, "--runner", f"printf 'Welcome\\nback'; {WORKER}")
    assert_close(outputs, reference(model, inputs))


def test_the_rpc_flags_point_to_the_runner(cnn):
    assert "--runner" in error_of("tune", cnn[0], "-o", "t.db", "--rpc-tracker", "host:9190")
