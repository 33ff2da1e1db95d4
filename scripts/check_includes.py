"""Checks that includes follow hone's layers, so that no two folders depend on each other."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# A file may include its own folder and those before it.
LAYERS = """
    compiler/runtime compiler/runtime/glibc compiler/support/hone compiler/support compiler/target
    compiler/loops compiler/graph compiler/ops compiler/rounding compiler/schedule
    compiler/external compiler/passes
    compiler/frontend/compose compiler/frontend compiler/frontend/onnx compiler/frontend/tflite
    compiler/codegen/llvm compiler/codegen/c compiler/codegen
    compiler/executable compiler/package compiler/driver
    extract database costmodel
    search/rules search search/strategies search/graph
    tuner/worker tuner/device tuner/measure tuner/apply tuner/task tuner/job tuner/recipe
    tuner/fleet tuner/report tuner/session tuner/engine
    tuner/api/hone tuner/api tuner/cli tuner/python tuner/provider
""".split()  # noqa: SIM905
TOP_FOLDERS = {layer.split("/")[0] for layer in LAYERS}

FRONT_ENDS = {"tuner/api", "tuner/cli", "tuner/python", "tuner/provider"}
BEHIND_THE_SESSION = {
    *("compiler/executable", "compiler/driver"),
    *("tuner/measure", "tuner/apply", "tuner/task", "tuner/job", "tuner/recipe"),
}
SHIPPED_RUNTIME = "compiler/runtime"
PROJECT_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([\w/.]+)[">]')


def fault_of_include(folder: str, included: str) -> str | None:
    if included not in LAYERS:
        return f"{included}/ is not a layer"
    if LAYERS.index(included) > LAYERS.index(folder):
        return f"{included}/ lies above {folder}/"
    if folder in FRONT_ENDS and included in BEHIND_THE_SESSION:
        return f"{folder}/ must reach {included}/ through tuner/session/"
    return None


def faults_of_file(root: Path, source: Path) -> Iterator[str]:
    folder = source.parent.as_posix()
    if folder not in LAYERS:
        yield f"{source}: {folder}/ is not a layer; move the file, or add the folder to LAYERS"
        return
    if folder == SHIPPED_RUNTIME and source.suffix == ".cpp":
        yield f"{source}: {folder}/ holds only the C that ships in a package"
    for number, line in enumerate((root / source).read_text("utf-8").splitlines(), 1):
        if not (match := PROJECT_INCLUDE.match(line)):
            continue
        header = PurePosixPath(match[1])
        if ".." in header.parts:
            yield f"{source}:{number}: name {header} from the project's root"
        elif header.parts[0] in TOP_FOLDERS and (
            fault := fault_of_include(folder, str(header.parent))
        ):
            yield f"{source}:{number}: includes {header}, but {fault}"


def faults_under(root: Path) -> list[str]:
    files = sorted(path for folder in TOP_FOLDERS for path in (root / folder).rglob("*"))
    sources = [path.relative_to(root) for path in files if path.suffix in (".c", ".cpp", ".h")]
    return [fault for source in sources for fault in faults_of_file(root, source)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    sys.exit("\n".join(faults_under(parser.parse_args().root)) or 0)
