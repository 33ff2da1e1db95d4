"""Checks that each C++ file compiles alone, although the build joins those of a folder.

It also writes BUILD/alone/compile_commands.json, with a command for each file, for editors.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Command:
    directory: str
    compiler_and_flags: list[str]
    source: Path

    def words(self) -> list[str]:
        return [*self.compiler_and_flags, "-x", "c++", str(self.source)]


def included_in(source: Path) -> list[str]:
    return re.findall(r'^#include "(.+)"', source.read_text("utf-8"), re.MULTILINE)


def commands_of_unit(entry: dict[str, str]) -> list[Command]:
    """One for each file that the entry compiles."""
    words = shlex.split(entry["command"])
    unit = Path(entry["file"])
    sources = map(Path, included_in(unit)) if unit.parent.name == "Unity" else [unit]
    return [Command(entry["directory"], words[: words.index("-o")], one) for one in sources]


def commands_of_headers(commands: list[Command]) -> list[Command]:
    """For the headers that no file includes before all else. Each takes a neighbour's flags."""
    neighbours = {one.source.parent: one for one in commands if one.source.suffix == ".cpp"}
    covered = {
        one.source.with_suffix(".h")
        for one in commands
        for first in included_in(one.source)[:1]
        if Path(first).stem == one.source.stem
    }
    return [
        Command(neighbour.directory, neighbour.compiler_and_flags, header)
        for folder, neighbour in neighbours.items()
        for header in sorted(folder.glob("*.h"))
        if header not in covered
    ]


def errors_of(command: Command) -> str:
    words = [*command.words(), "-fsyntax-only", "-w"]
    result = subprocess.run(words, cwd=command.directory, capture_output=True, text=True)
    return f"{command.source} does not compile alone:\n{result.stderr}" if result.returncode else ""


def check(build: Path) -> str:
    entries = json.loads((build / "compile_commands.json").read_text("utf-8"))
    commands: list[Command] = []
    joined: list[Command] = []
    for entry in entries:
        own = [
            one
            for one in commands_of_unit(entry)
            if one.source.suffix == ".cpp" and not one.source.is_relative_to(build)
        ]
        commands += own
        if len(own) > 1:
            joined += own
    (build / "alone").mkdir(exist_ok=True)
    listing = [
        {"directory": one.directory, "arguments": one.words(), "file": str(one.source)}
        for one in commands
    ]
    (build / "alone/compile_commands.json").write_text(json.dumps(listing, indent=1), "utf-8")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return "".join(pool.map(errors_of, joined + commands_of_headers(commands)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which hone has been built")
    sys.exit(check(parser.parse_args().build.resolve()) or 0)
