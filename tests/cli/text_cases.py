"""Reads and runs the files of tests/cases, whose README.md has the format."""

import base64
import codecs
import contextlib
import math
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from conftest import HONE, ROOT
from google.protobuf import text_format

DRIVER = HONE.with_name("hone-case")
TFLITE_SCHEMA = ROOT / "compiler/frontend/tflite/schema.fbs"
IR_MARK = "#[hone-ir 1]\n"
ONNX_HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
MOST_VALUES_SHOWN = 8


@dataclass
class Section:
    kind: str
    file_name: str
    text: str


@dataclass
class Case:
    title: str
    inputs: list[Section]
    result: Section

    def __str__(self):
        sections = (
            f"--- {section.kind} {section.file_name}".rstrip() + f"\n{section.text}"
            for section in [*self.inputs, self.result]
        )
        return f"=== {self.title}\n" + "".join(sections)


def with_one_newline(text):
    return text.rstrip("\n") + "\n" if text.strip() else ""


def parse_case(text):
    title, *parts = re.split(r"^--- ", text, flags=re.MULTILINE)
    sections = []
    for part in parts:
        heading, _, body = part.partition("\n")
        kind, _, file_name = heading.partition(" ")
        sections.append(Section(kind, file_name, with_one_newline(body)))
    assert sections and sections[-1].kind in ("output", "error"), f"no output or error: {title}"
    return Case(title.strip(), sections[:-1], sections[-1])


def read_cases(path):
    """The comment that opens the file, and its cases."""
    comment, *cases = re.split(r"^=== ", path.read_text(), flags=re.MULTILINE)
    return comment, [parse_case(text) for text in cases]


def print_cases(comment, cases):
    return comment + "\n".join(map(str, cases))


def expand_ranges(text):
    """Repeats a line that holds {FIRST..LAST}, so that a case can reach a limit."""

    def repeat(line):
        numbers = range(int(line["first"]), int(line["last"]) + 1)
        return "\n".join(f"{line['before']}{number}{line['after']}" for number in numbers)

    pattern = r"^(?P<before>.*)\{(?P<first>\d+)\.\.(?P<last>\d+)\}(?P<after>.*)$"
    return re.sub(pattern, repeat, text, flags=re.MULTILINE)


CONSTANT = r"(?P<head>(?P<dtype>\w+)\[(?P<shape>[\d,]+)\] = (?:linked )?constant)"


def element_count(constant):
    return math.prod(map(int, constant["shape"].split(",")))


def encode_constants(graph):
    """Turns `constant {1, 2}` into IR text, where values are base64 at the end."""
    data_lines = []

    def encode(constant):
        if constant["values"]:
            values = np.array(constant["values"].split(","), float)
        else:
            values = np.arange(element_count(constant)) % 7 + 1
        encoded = base64.b64encode(values.astype(constant["dtype"]).tobytes()).decode()
        number = len(data_lines)
        data_lines.append(f"data #{number} = {encoded}\n")
        return f"{constant['head']} #{number}"

    graph = re.sub(CONSTANT + r"(?: \{(?P<values>.*)\})?", encode, graph)
    return IR_MARK + graph + "".join(data_lines)


def decode_constants(ir):
    """The inverse, which leaves out long lists of values and the code of modules."""
    data_line = re.compile(r"^data #(\d+) = (.*)\n", re.MULTILINE)
    data = dict(data_line.findall(ir))

    def decode(constant):
        if element_count(constant) > MOST_VALUES_SHOWN:
            return constant["head"]
        values = np.frombuffer(base64.b64decode(data[constant["number"]]), constant["dtype"])
        words = (str(value).removesuffix(".0") for value in values)
        return f"{constant['head']} {{{', '.join(words)}}}"

    ir = data_line.sub("", ir.replace(IR_MARK, ""))
    ir = re.sub(r"^(module .* = ).*", r"\1...", ir, flags=re.MULTILINE)
    return re.sub(CONSTANT + r" #(?P<number>\d+)", decode, ir)


def encode_onnx(text):
    model = onnx.parser.parse_model(text if text.startswith("<") else ONNX_HEADER + text)
    return model.SerializeToString()


def encode_protobuf(text):
    return text_format.Parse(text, onnx.ModelProto()).SerializeToString()


def encode_tflite(text):
    Path("flatc_input.json").write_text(text)
    subprocess.run(["flatc", "--binary", TFLITE_SCHEMA, "flatc_input.json"], check=True)
    return Path("flatc_input.bin").read_bytes()


def encode_escapes(text):
    return codecs.decode(text.replace("\n", ""), "unicode_escape").encode("latin-1")


# For each kind of input: the usual name of its file, and what makes the file's bytes.
INPUT_KINDS = {
    "graph": ("model.ir", lambda text: encode_constants(text).encode()),
    "function": ("function.ir", str.encode),
    "trace": ("trace.txt", str.encode),
    "text": ("model.ir", str.encode),
    "onnx": ("model.onnx", encode_onnx),
    "protobuf": ("model.onnx", encode_protobuf),
    "tflite": ("model.tflite", encode_tflite),
    "bytes": ("model.onnx", encode_escapes),
}


def write_inputs(case):
    """Returns the names of the files, and the options."""
    files, options = [], []
    for section in case.inputs:
        if section.kind == "options":
            options += shlex.split(expand_ranges(section.text))
            continue
        usual_name, encode = INPUT_KINDS[section.kind]
        files.append(section.file_name or usual_name)
        Path(files[-1]).write_bytes(encode(expand_ranges(section.text)))
    return files, options


def command_for(path, files):
    if path.parent.name == "passes":
        return ["pass", path.stem, *files]
    if path.parent.name == "steps":
        return ["steps" if len(files) == 2 else "trace", *files]
    return ["import", files[0]]


def result_in(folder, case):
    results = [folder / kind for kind in ("output", "error", "fault") if (folder / kind).exists()]
    assert results, f"{case.title}\nThe driver crashed."
    kind, printed = results[0].name, decode_constants(results[0].read_text())
    # A refresh must not record a fault, or turn a success into a refusal or back.
    assert kind == case.result.kind, f"{case.title}\n{kind}, not {case.result.kind}:\n{printed}"
    is_unchanged = case.inputs[0].kind == "graph" and printed == case.inputs[0].text
    return "unchanged\n" if is_unchanged else printed


def run_cases(path, cases):
    """What the cases of the file `path` print now. They get folders in the current one."""
    folders = [Path.cwd() / f"case_{number}" for number in range(len(cases))]
    for folder, case in zip(folders, cases, strict=True):
        folder.mkdir()
        with contextlib.chdir(folder):
            files, options = write_inputs(case)
            Path("command").write_text("\n".join(command_for(path, files) + options))
    driver = subprocess.run([DRIVER, *folders], timeout=600)
    results = [result_in(folder, case) for folder, case in zip(folders, cases, strict=True)]
    driver.check_returncode()
    return results


def names_of_passes():
    Path("command").write_text("passes")
    subprocess.run([DRIVER, Path.cwd()], check=True)
    return set(Path("output").read_text().split())
