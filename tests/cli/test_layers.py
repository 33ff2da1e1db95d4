"""The checks of includes find each kind of fault."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT


def check(root):
    command = [sys.executable, ROOT / "scripts/check_includes.py", root]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stderr


def test_hone_follows_its_layers():
    assert check(ROOT) == (0, "")


@pytest.mark.parametrize(
    ("source", "header", "fault"),
    [
        ("compiler/ops/a.h", "compiler/passes/b.h", "compiler/passes/ lies above compiler/ops/"),
        ("search/rules/a.cpp", "search/space.h", "search/ lies above search/rules/"),
        ("tuner/cli/a.cpp", "tuner/job/rounds.h", "through tuner/session/"),
        ("tuner/cli/a.cpp", "tuner/tune.h", "tuner/ is not a layer"),
        ("tuner/loose.cpp", "extract/tasks.h", "tuner/ is not a layer; move the file"),
        ("compiler/runtime/a.cpp", "compiler/runtime/pool.h", "only the C that ships"),
        ("compiler/ops/a.h", "../passes/b.h", "from the project's root"),
    ],
)
def test_a_fault_is_found(source, header, fault):
    Path(source).parent.mkdir(parents=True)
    Path(source).write_text(f'#include <vector>\n#include "{header}"\n')
    status, message = check(".")
    assert status == 1
    assert message.startswith(source) and fault in message


@pytest.mark.parametrize("faulty", ["b.cpp", "c.h"])
def test_a_file_that_relies_on_its_neighbour_is_found(faulty, tmp_path):
    files = {"a.cpp": "struct A {};\n", "b.cpp": "", "c.h": "", faulty: "A a();\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    unit = tmp_path / "build/Unity/unit.cxx"
    unit.parent.mkdir(parents=True)
    unit.write_text(f'#include "{tmp_path}/a.cpp"\n#include "{tmp_path}/b.cpp"\n')
    entry = {"directory": "build", "file": str(unit), "command": f"c++ -o unit.o -c {unit}"}
    Path("build/compile_commands.json").write_text(json.dumps([entry]))
    command = [sys.executable, ROOT / "scripts/check_alone.py", "build"]
    result = subprocess.run(command, capture_output=True, text=True)
    failing = [line for line in result.stderr.splitlines() if "does not compile alone" in line]
    assert (result.returncode, failing) == (1, [f"{tmp_path / faulty} does not compile alone:"])
