"""The commands, flags, exit statuses and JSON keys of release 0.1 are kept."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import HONE, hone
from test_release_fixture import (
    CNN,
    RELEASE,
    confirmed_by_task,
    import_trials,
    inputs_and_answer,
    needs_avx2,
)

pytestmark = needs_avx2

JSON_KEYS = json.loads((RELEASE / "json-keys.json").read_text())


def released_commands():
    """Each command line that flags.txt stands for, with the exit statuses that are right."""
    entries = re.sub(r"\n +", " ", (RELEASE / "flags.txt").read_text()).splitlines()
    for entry in entries:
        if heading := re.fullmatch(r"\[([\d ]+)\](.*)", entry):
            statuses = [int(status) for status in heading[1].split()]
            commands = heading[2].split(";")
        elif entry and not entry.startswith("#"):
            for command in commands:
                words = shlex.split(f"{command} {entry}")
                yield pytest.param(words, statuses, id=" ".join(words)[:70])


def key_paths(value, path=""):
    if isinstance(value, list):
        for element in value:
            yield from key_paths(element, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from key_paths(member, f"{path}.{key}")


@pytest.fixture(scope="module")
def small_database(tmp_path_factory):
    pooling = confirmed_by_task("cnn-baseline")[1]
    return import_trials(pooling, tmp_path_factory.mktemp("release") / "small.db")


@pytest.fixture(autouse=True)
def work_in_a_copy_of_the_fixtures(small_database, tmp_path, monkeypatch):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    shutil.copy(small_database, tmp_path)
    np.savez(tmp_path / "inputs.npz", **inputs_and_answer(CNN)[0])
    monkeypatch.setenv("PATH", str(HONE.parent), prepend=os.pathsep)
    monkeypatch.setenv("HONE_HOST", "builder")


@pytest.mark.parametrize(("words", "statuses"), list(released_commands()))
def test_a_command_is_accepted_with_its_exit_status(words, statuses):
    result = subprocess.run([HONE, *words], capture_output=True, text=True, timeout=600)
    assert result.returncode in statuses, result.stderr


@pytest.mark.parametrize("command", JSON_KEYS)
def test_json_output_keeps_its_keys(command):
    printed = hone(*shlex.split(command)).stdout
    text = Path("report.json").read_text() if "--report" in command else printed
    assert set(JSON_KEYS[command]) - set(key_paths(json.loads(text))) == set()
