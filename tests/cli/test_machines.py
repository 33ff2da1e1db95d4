"""Containers, old and virtual machines, and servers that fork."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import HONE, ROOT, assert_close, floats, hone, reference, run_package, save_model
from onnx.helper import make_node
from test_package import build_client, needs, on_x86

# Shows a program 8 CPUs, and the control groups that a test has written into its working folder.
CONTAINER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t* set) {
  CPU_ZERO_S(size, set);
  for (int cpu = 0; cpu < 8; ++cpu) CPU_SET_S(cpu, size, set);
  return 0;
}
FILE* fopen(const char* path, const char* mode) {
  if (!strcmp(path, "/proc/self/cgroup")) path = "cgroup";
  if (!strcmp(path, "/proc/self/mountinfo")) path = "mountinfo";
  return ((FILE* (*)(const char*, const char*))dlsym(RTLD_NEXT, "fopen"))(path, mode);
}
"""


@pytest.fixture
def container(tmp_path):
    Path("container.c").write_text(CONTAINER)
    subprocess.run(["cc", "-shared", "-fPIC", "container.c", "-o", "container.so"], check=True)
    return os.environ | {"LD_PRELOAD": str(tmp_path / "container.so")}


VERSION_2 = ("0::/pod/app\n", "1 1 0:1 / {} rw shared:1 - cgroup2 cgroup2 rw\n")
VERSION_1 = (
    "5:cpuset:/x\n4:cpu,cpuacct:/pod/app\n",
    "1 1 0:1 /pod {} rw - cgroup x rw,cpu,cpuacct\n",
)


def write_groups(layout, files):
    Path("cgroup").write_text(layout[0])
    Path("mountinfo").write_text(layout[1].format(Path("groups").absolute()))
    for name, text in files.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(text + "\n")


@pytest.mark.parametrize(
    ("layout", "files", "cores"),
    [
        (VERSION_2, {"pod/app/cpu.max": "max 100000"}, 8),
        (VERSION_2, {"pod/app/cpu.max": "250000 100000"}, 3),
        (VERSION_2, {"pod/app/cpu.max": "2000000 100000", "pod/cpu.max": "50000 100000"}, 1),
        (VERSION_1, {"app/cpu.cfs_quota_us": "-1", "app/cpu.cfs_period_us": "100000"}, 8),
        (VERSION_1, {"app/cpu.cfs_quota_us": "200000", "app/cpu.cfs_period_us": "100000"}, 2),
    ],
)
def test_the_default_cores_keep_to_the_quota(container, layout, files, cores):
    write_groups(layout, files)
    printed = subprocess.check_output([HONE, "compile", "--print-config"], env=container, text=True)
    assert f"-num-cores={cores}," in printed


THREAD_COUNTER = r"""
#include <glob.h>
#include <stdlib.h>
#include "mod.h"
static float x[3 * 17 * 13], y[10];
int main(int argc, char** argv) {
  hone_net_model* model;
  glob_t threads;
  if (hone_net_create("mod.params", atoi(argv[1]), &model)) return 100;
  if (hone_net_run(model, (const void*[]){x}, (void*[]){y})) return 101;
  return glob("/proc/self/task/*", 0, NULL, &threads) ? 102 : (int)threads.gl_pathc;
}
"""


def test_a_package_keeps_to_the_quota_of_where_it_runs(cnn, container):
    build_client(cnn[0], "--target", "llvm -num-cores=6")
    Path("counter.c").write_text(THREAD_COUNTER)
    subprocess.run(["cc", "counter.c", "./mod.so", "-o", "counter"], check=True)
    for quota, asked, started in [("max", 0, 6), (200000, 0, 2), (300000, 5, 3), (300000, 1, 1)]:
        write_groups(VERSION_2, {"pod/cpu.max": f"{quota} 100000"})
        assert subprocess.run(["./counter", str(asked)], env=container).returncode == started


@pytest.mark.parametrize(
    "target",
    [
        "llvm",
        "c",
        pytest.param("llvm -mtriple=aarch64-linux-gnu", marks=needs("aarch64-linux-gnu-gcc")),
    ],
)
def test_a_library_asks_only_for_what_glibc_2_17_has(target):
    nodes, inputs = [make_node("Pow", "xx", "p"), make_node("Mod", "px", "m", fmod=1)], {}
    nodes += [make_node("Log", "m", "l"), make_node("Exp", "l", "y")]
    for dtype in (np.float32, np.float64):
        inputs["x"] = np.abs(floats(9)).astype(dtype) + 1
        hone("compile", save_model("m.onnx", nodes, inputs), "--target", target)
        with tarfile.open("module.tar") as package:
            Path("mod.so").write_bytes(package.extractfile("mod.so").read())
        listing = subprocess.check_output(["readelf", "-VW", "--dyn-syms", "mod.so"], text=True)
        assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", listing)) <= 17
        # An old loader looks for a function only in the library that its version belongs to.
        version = re.search(r"pthread_create@\S+ \((\d+)\)", listing)[1]
        assert re.search(rf"File: libpthread.so.0 .*\n.*Version: {version}\n", listing)
        if "aarch64" not in target:
            assert_close(run_package("module.tar", inputs), reference("m.onnx", inputs))


@on_x86
@needs("qemu-x86_64")
def test_a_64_bit_cpu_that_calls_itself_an_athlon(cnn):
    athlon = ["qemu-x86_64", "-cpu", "qemu64,family=6,model=6"]
    subprocess.run([*athlon, HONE, "compile", cnn[0], "--report", "report.json"], check=True)
    assert "-mcpu=x86-64 " in json.loads(Path("report.json").read_text())["target"]
    assert_close(run_package("module.tar", cnn[1]), reference(*cnn))


def test_the_temporary_folder_need_not_allow_programs(cnn, tmp_path):
    Path("tmp").mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o noexec none tmp && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    hone("compile", cnn[0])
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    np.savez("x.npz", **cnn[1])
    command = [*mount, HONE, "run", "module.tar", "-i", "x.npz", "-o", "y.npz"]
    subprocess.run(command, env=environment, check=True)
    assert_close([np.load("y.npz")["output_0"]], reference(*cnn))


@pytest.mark.parametrize("words", [["--version"], ["--help"], ["completion", "bash"]])
def test_output_that_cannot_be_written_is_an_error(words):
    with open("/dev/full", "w") as full:
        result = subprocess.run([HONE, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 4 and "cannot write" in result.stderr


FORKING_SERVER = r"""
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include "mod.h"
static float x[3 * 17 * 13], first[10], y[10];
static hone_net_model* model;
static int is_right(void) {
  memset(y, 0, sizeof y);
  return !hone_net_run(model, (const void*[]){x}, (void*[]){y}) && !memcmp(first, y, sizeof y);
}
static int serve(int generations) {
  for (int child = 0; generations && child < 4; ++child) {
    usleep(child & 1 ? 20000 : 0); /* The threads sleep, or still spin. */
    if (fork() == 0) {
      alarm(60);
      const int failed = (child & 2 && !is_right()) || serve(generations - 1);
      hone_net_destroy(model);
      exit(failed);
    }
    int status;
    if (wait(&status) < 0 || status || !is_right()) return 1;
  }
  return 0;
}
int main(void) {
  for (int i = 0; i < 3 * 17 * 13; ++i) x[i] = i % 7;
  if (hone_net_create("mod.params", 0, &model)) return 2;
  if (hone_net_run(model, (const void*[]){x}, (void*[]){first})) return 3;
  return serve(2);
}
"""


def test_children_and_grandchildren_run_and_destroy_a_model(cnn, container):
    build_client(cnn[0], "--target", "llvm -num-cores=3")
    Path("server.c").write_text(FORKING_SERVER)
    subprocess.run(["cc", "server.c", "./mod.so", "-o", "server"], check=True)
    subprocess.run(["./server"], env=container, check=True, timeout=300)


FORKING_SCRIPT = """
import os, signal, sys
import hone, numpy as np

inputs = dict(np.load("x.npz"))
unused, used = (hone.compile(hone.load("cnn.onnx"), "llvm -num-cores=3") for _ in range(2))
(first,) = used.run(inputs)
for runs in (False, True):
    if os.fork() == 0:
        signal.alarm(60)
        sys.exit(runs and not all((one.run(inputs)[0] == first).all() for one in (used, unused)))
    assert os.wait()[1] == 0
used.save("saved.tar")
np.save("y.npy", unused.run(inputs)[0])
"""


def test_a_python_child_leaves_its_parent_alone(cnn, container):
    np.savez("x.npz", **cnn[1])
    environment = container | {"PYTHONPATH": str(ROOT / "build/python")}
    subprocess.run([sys.executable, "-c", FORKING_SCRIPT], env=environment, check=True, timeout=300)
    assert_close([np.load("y.npy")], reference(*cnn))
