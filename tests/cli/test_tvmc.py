import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    HONE,
    ROOT,
    SHARED,
    assert_matches_reference,
    error_of,
    floats,
    hone,
    hone_json,
    rows_of,
    save_model,
)
from onnx import helper


def settings(*args, command="compile"):
    """Each key of --print-config with its value and its origin."""
    lines = re.findall(
        r"^(\S+) = (.*?) +# (.*)$", hone(command, "--print-config", *args).stdout, re.MULTILINE
    )
    return {key: (value, origin) for key, value, origin in lines}


def documented(heading):
    section = (ROOT / "docs/tvmc.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    for commands, flags in re.findall(
        r"^\| ((?:tune|compile|run).*?) \| (.*?) \|", section, re.MULTILINE
    ):
        for flag in re.findall("`(.*?)`", flags):
            yield from ((command, shlex.split(flag)) for command in commands.split(", "))


@pytest.fixture
def commands():
    model = save_model("m.onnx", [helper.make_node("Neg", "x", "y")], {"x": [2, 5]})
    hone("compile", model)
    return {
        "tune": [model, "--tasks", "list"],
        "compile": [model, "--print-config"],
        "run": ["module.tar"],
    }


def test_each_flag_that_the_manual_calls_ignored_gets_one_notice(commands):
    flags = list(documented("Ignored, with a notice"))
    assert len(flags) > 20
    for command, words in flags:
        assert re.fullmatch(
            "hone: note: .* is ignored: .*\n", hone(command, *commands[command], *words).stderr
        ), words


def test_each_flag_that_the_manual_calls_refused_says_what_to_do(commands):
    flags = list(documented("Refused"))
    assert len(flags) > 15
    for command, words in flags:
        assert re.search(
            "(not supported|holds for).*; ", error_of(command, *commands[command], *words)
        ), words


def test_each_flag_that_the_manual_calls_working_is_in_the_help():
    helps = {command: hone(command, "--help").stdout for command in ("tune", "compile", "run")}
    flags = list(documented("Working"))
    assert len(flags) > 40
    assert [
        words for command, words in flags if not re.search(f"{words[0]}[ ,]", helps[command])
    ] == []


def test_attribute_flags_beat_the_target_string():
    got = settings("--target", "llvm -num-cores=3 -l1-cache-bytes=9", "--target-llvm-num-cores", 5)
    assert got["target-llvm-num-cores"] == ("5", "--target-llvm-num-cores")
    assert got["target-llvm-l1-cache-bytes"] == ("9", "--target")
    assert (
        settings("--runtime=c", "--runtime-c-system-lib=true")["runtime-crt-system-lib"][0] == "1"
    )
    assert (
        settings("--executor=aot", "--executor-aot-link-params=0")["executor-aot-link-params"][0]
        == "0"
    )
    assert settings("--num-cores", 7, command="tune")["target-llvm-num-cores"][0] == "7"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target-c-mcpu=cortex-m3", "the target is llvm; add --target c"),
        ("--executor-aot-unpacked-api=1", "add --executor aot"),
        ("--executor aot --executor-aot-unpacked-api=1", "add --runtime crt"),
        ("--executor aot --executor-aot-interface-api=rust", "takes packed or c"),
        ("--executor-graph-link-params=maybe", "takes 0, 1, true or false"),
        ("--executor-graph-link-params=0 --pass-config relay.FuseOps.link_params=1", "keep one"),
        ("--runtime crt --target 'llvm -num-cores=4'", "has no threads"),
        ("--target 'c -workspace-byte-alignment=24'", "power of two"),
        ("--target 'c -mcpu=cortex-m3' -f so", "cannot be linked here"),
        ("--target cmsis-nn", "as in cmsis-nn,c"),
        ("--target c,llvm", "must be the last"),
        ("--target cuda", "hone has llvm, c, cmsis-nn"),
        ("--target 'c -link-params'", "--executor-graph-link-params=1"),
        ("--target 'c -executor=aot'", "write --executor aot"),
        ("--target 'c -runtime=c'", "write --runtime crt"),
        ("--target 'llvm --system-lib'", "--runtime-crt-system-lib=1"),
        ("--target 'c -unpacked-api=1'", "--executor-aot-unpacked-api=1"),
        ("--target 'c -interface-api=c'", "--executor-aot-interface-api=c"),
        ("--disabled-pass FuseOp", "did you mean 'FuseOps'"),
    ],
)
def test_a_setting_that_cannot_hold_says_how_to_write_it(flags, cause):
    for command in ("compile", "tune")[: 1 if " -f " in flags else 2]:
        assert cause in error_of(command, "--print-config", *shlex.split(flags))


BOARD = """{
  // Comments are allowed.
  "targets": [{"mcpu": "cortex-m4", "kind": "c", "workspace-byte-alignment": 32}],
  "executor": {"kind": "aot", "unpacked-api": true},
  "pass-config": {"relay.FuseOps.max_depth": 5, "tir.disable_vectorize": "1"},
  "module_name": "net", "trials": "2", "disabled-pass": ["FoldScaleAxis"]
}"""


def test_flags_beat_the_file_and_the_file_beats_the_defaults(cnn):
    Path("my_board.json").write_text(BOARD)
    got = settings("--config=my_board", "--target-c-mcpu=cortex-m7")
    assert got["target-c-mcpu"] == ("cortex-m7", "--target-c-mcpu")
    assert got["target-c-workspace-byte-alignment"] == ("32", "my_board.json")
    assert got["module-name"] == ("net", "my_board.json")
    assert got["opt-level"] == ("3", "default")
    assert settings("--config=my_board", "--module-name=x")["module-name"] == ("x", "--module-name")
    assert settings("--config=my_board", command="tune")["trials"] == ("2", "my_board.json")
    hone("--config", "my_board", "compile", cnn[0], "--pass-config", "relay.FuseOps.max_depth=9")
    assert "module 'net' for c -mcpu=cortex-m4" in hone("inspect", "module.tar").stdout


def test_configurations_are_found_on_the_search_path(monkeypatch):
    assert settings("--config", "corstone300")["target"][0] == "cmsis-nn,c"
    assert "did you mean 'corstone300'" in error_of("compile", "m", "--config", "corstone")
    os.makedirs("team/boards")
    Path("team/boards/corstone300.json").write_text(BOARD)
    monkeypatch.setenv("HONE_CONFIG_PATH", "absent:team")
    assert settings("--config", "corstone300")["target"] == ("c", "team/boards/corstone300.json")
    Path("default.json").write_text('{"opt-level": 1}')
    assert settings()["opt-level"] == ("1", "default.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"trails": 2}', "unknown key 'trails'; did you mean 'trials'"),
        ('{"targets": [{"kind": "c", "cpu": "x"}]}', "did you mean 'mcpu'"),
        ('{"executor": {"link-params": 1}}', "with a kind"),
        ('{"opt-level": 7}', "'opt-level'"),
        ('{"opt-level": 1, "opt-level": 2}', "given twice"),
        ('{"opt-level": 1,', "line 1"),
        ("[]", "must be an object"),
    ],
)
def test_a_mistake_in_a_configuration_is_named(text, cause):
    Path("board.json").write_text(text)
    error = error_of("compile", "m.onnx", "--config", "board")
    assert "board.json: " in error
    assert cause in error


@pytest.mark.skipif(
    not (SHARED / "tvmc-configs").exists(), reason="../shared/tvmc-configs is absent"
)
def test_the_configurations_of_tvmc(cnn, monkeypatch):
    monkeypatch.setenv("TVM_CONFIGS_JSON_DIR", str(SHARED / "tvmc-configs"))
    hone("compile", cnn[0], "--config", "compile_config_test")
    assert "c -mcpu=cortex-m55 -num-cores=1, executor aot" in hone("inspect", "module.tar").stdout
    hone("tune", cnn[0], "--config", "tune_config_test", "-o", "log.json")
    assert hone_json("db", "stats", "log.json")["records"] == 2


@pytest.mark.parametrize(
    "flags",
    [
        "-O0",
        "-O1",
        "-O2",
        "--disabled-pass=AlterOpLayout,FoldConstant,SimplifyExpr",
        "--disabled-pass=FuseOps",
    ],
)
@pytest.mark.slow
def test_fewer_passes_give_the_same_result_and_tune_sees_them_too(cnn, flags):
    hone("tune", cnn[0], "-o", "t.db", "--trials", 24, flags)
    assert_matches_reference(*cnn, flags, "--tuning-records", "t.db", "--require-tuned")
    names = re.findall(r"exact +(\S+)", hone("inspect", "m.tar").stdout)
    assert any("+" in name for name in names) == (flags not in ("-O0", "--disabled-pass=FuseOps"))
    ran = hone("compile", cnn[0], flags, "--print-pass-times").stdout
    assert ("AlterOpLayout" in ran) == (flags == "--disabled-pass=FuseOps")


def test_a_module_name_that_the_runtime_uses_is_refused(cnn):
    assert "choose another name" in error_of("compile", cnn[0], "--module-name", "executor")


def test_dumps(cnn):
    flags = ["--dump-code=ll,c,tir,asm", "--print-ir-before=FuseOps", "--print-ir-after=FuseOps"]
    before, after = hone("compile", cnn[0], *flags).stdout.split("// after FuseOps")
    assert ("@f0" in before, "@f0" in after) == (False, True)
    assert "define void" in Path("module.tar.ll").read_text()
    subprocess.run(["cc", "-std=c99", "-fsyntax-only", "module.tar.c"], check=True)


def test_a_cross_compiler_is_called_with_its_options(cnn):
    Path("my-cc").write_text(
        f'#!/bin/sh\necho "$@" >> {shlex.quote(os.getcwd())}/calls\nexec cc "$@"\n'
    )
    Path("my-cc").chmod(0o755)
    assert_matches_reference(
        *cnn, "--cross-compiler", "./my-cc", "--cross-compiler-options", "-s -DMARK"
    )
    assert Path("calls").read_text().endswith("-s -DMARK\n")


@pytest.mark.slow
@pytest.mark.parametrize("tuner", ["ga", "gridsearch", "xgb_rank_knob"])
def test_tuners_and_sampling(cnn, tuner):
    flags = ["--tasks", 0, "--tuner", tuner, "--repeat", 4, "--number", 2, "--min-repeat-ms", 1]
    hone("tune", cnn[0], "-o", "t.db", "--trials", 6, *flags)
    rows = rows_of("t.db", "SELECT samples, incumbent_samples FROM trials")
    assert len(rows) == 6
    assert len(json.loads(rows[0][0])) == 4


def test_early_stopping_ends_a_task_after_that_many_trials_without_a_gain(cnn):
    hone("tune", cnn[0], "-o", "t.db", "--tasks", 1, "--early-stopping", 5, "--trials", 500)
    # After the search, the final check may store a runner-up that wins inside the model.
    searched = "SELECT confirmed FROM trials WHERE origin != 'model' ORDER BY id"
    confirmed = [row[0] for row in rows_of("t.db", searched)]
    assert 5 <= confirmed[::-1].index(1) < 10


def test_fill_mode_and_print_top(commands):
    for mode, value in {"zeros": 0, "ones": -1}.items():
        hone("run", "module.tar", "--fill-mode", mode, "-o", "out.npz")
        np.testing.assert_array_equal(np.load("out.npz")["output_0"], np.full((2, 5), value))
    x = floats(2, 5)
    np.savez("in.npz", x=x)
    printed = hone("run", "module.tar", "-i", "in.npz", "--print-top", 3).stdout
    numbers = [float(word) for word in re.findall(r"[^\[\]\s]+", printed)]
    assert numbers == pytest.approx([*np.argsort(x[0])[:3], *-np.sort(x[0])[:3]])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("hone comp", ["compile", "completion"]),
        ("hone db re", ["revalidate"]),
        ("hone compile m.onnx --executor-aot-un", ["--executor-aot-unpacked-api"]),
        ("hone tune --runtime c", ["cpp", "crt"]),
        ("hone db prune --k", ["--keep"]),
        ("hone compile mod", []),
    ],
)
def test_bash_completion(line, words):
    script = f"""source <("$0" completion bash)
        COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        _hone; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script, HONE], text=True).split() == words
