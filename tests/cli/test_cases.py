"""Runs the text cases of tests/cases, and checks that they leave nothing out."""

import difflib
import os
import re

import pytest
from conftest import ROOT
from text_cases import names_of_passes, print_cases, read_cases, run_cases

CASES = ROOT / "tests/cases"
IS_REFRESH = os.environ.get("HONE_REFRESH_CASES") == "1"

# For each folder of the source, the folders whose cases must show its messages.
CASES_OF_SOURCES = {
    "compiler/frontend": ["files", "ir", "onnx", "tflite"],
    "compiler/frontend/onnx": ["onnx"],
    "compiler/frontend/tflite": ["tflite"],
    "compiler/schedule": ["steps"],
}

# The messages that no short text can cause, and why.
MESSAGES_WITHOUT_A_CASE = {
    "the file exceeds 2 GiB, the most that ONNX can hold; save it with external data": (
        "needs a file of 2 GiB"
    ),
    "the graph exceeds the limit of {} nodes": "needs a text of two million lines",
    "cannot split into {} pieces": "needs an operator with two million outputs",
    "its option number {} is not supported; convert the model with an older converter": (
        "needs a file of a later schema"
    ),
    "cannot open its data file {}: {}": "needs a file that the user may not read",
    "cannot read {}: {}": "needs a disk that fails",
    "a definition cannot take attribute {}; make it an input": "needs a definition in Python",
    "a trip must append one tensor to each sequence": "only ends one way of translating a loop",
    "hone has no {}": "is a reason that only the provider logs",
    "it has no converter": "is a reason that only the provider logs",
    "its attribute {} cannot be read": "is a reason that only the provider logs",
    "{} failed ({}):\\n{}": "needs a Python that dies while it reads a program of PyTorch",
    "the program was exported for {} in {}..{}, and not {}..{}; keep within that, or export it "
    "again with a wider Dim": "needs PyTorch",
}


# One test runs a whole file, so no two processes of a parallel refresh write the same one.
@pytest.mark.parametrize(
    "path", sorted(CASES.glob("*/*.txt")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_cases_print_what_their_file_says(path):
    comment, cases = read_cases(path)
    assert cases, "the file has no case"
    for case, result in zip(cases, run_cases(path, cases), strict=True):
        case.result.text = result
    recorded, current = path.read_text(), print_cases(comment, cases)
    if current == recorded:
        return
    if IS_REFRESH:
        path.write_text(current)
        return
    diff = difflib.unified_diff(
        recorded.splitlines(True), current.splitlines(True), str(path), "now", n=12
    )
    advice = "If that is right, run: scripts/test --refresh"
    pytest.fail("".join(diff) + advice, pytrace=False)


def names_of_files(folder):
    return {path.stem for path in (CASES / folder).glob("*.txt")}


def test_every_pass_has_a_file():
    assert names_of_files("passes") == names_of_passes()


def test_every_documented_step_has_a_file():
    steps = re.findall(r"^\| `(\w+) STAGE", (ROOT / "docs/schedules.md").read_text(), re.MULTILINE)
    assert names_of_files("steps") == {*steps, "trace_syntax", "lowering"}


def messages_in(source):
    """The format strings of a C++ file's refusals and warnings."""
    literal = r'"(?:[^"\\\n]|\\.)*"'
    code = re.sub(r"^\s*//.*|'(?:[^'\\]|\\.)'", "", source.read_text(), flags=re.MULTILINE)
    start = r"\b(?:fail\(|require\(|warning = |warnings\.\w+\()(?:\s*fmt::format\()?"
    for call in re.finditer(start, code):
        depth = 0
        for token in re.findall(rf"(?:{literal}\s*)+|[();]", code[call.end() :]):
            depth += {"(": 1, ")": -1}.get(token, 0)
            if depth < 0 or (depth == 0 and token == ";"):
                break
            # A condition may hold strings too, but none of several words.
            if depth == 0 and re.search(r"\S \S", token.strip()):
                yield "".join(part[1:-1] for part in re.findall(literal, token)).replace('\\"', '"')
                break


def is_shown(message, results):
    pattern = ".+".join(map(re.escape, message.split("{}")))
    return re.search(rf"(?:^|: ){pattern}(?: \(n\d+ is .*\))?$", results, re.MULTILINE) is not None


@pytest.mark.skipif(IS_REFRESH, reason="the results are being rewritten")
def test_every_message_has_a_case_or_a_reason_why_not():
    without_a_case = set()
    for sources, folders in CASES_OF_SOURCES.items():
        paths = [path for folder in folders for path in (CASES / folder).glob("*.txt")]
        results = "".join(case.result.text for path in paths for case in read_cases(path)[1])
        files = [path for path in (ROOT / sources).rglob("*") if path.suffix in (".cpp", ".h")]
        messages = {message for source in files for message in messages_in(source)}
        assert messages, f"{sources} has no messages"
        without_a_case |= {message for message in messages if not is_shown(message, results)}
    assert without_a_case == set(MESSAGES_WITHOUT_A_CASE)
