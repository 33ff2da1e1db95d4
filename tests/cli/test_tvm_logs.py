import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import SHARED, assert_matches_reference, error_of, floats, hone, hone_json, rows_of

LOGS = SHARED / "tvm-logs"
needs_logs = pytest.mark.skipif(not LOGS.exists(), reason="../shared/tvm-logs is absent")


def tensor(*shape):
    return ["TENSOR", shape, "float32"]


def autotvm(name, args, knobs, target="llvm -mcpu=skylake", error=0):
    entity = [[knob, "sp", [-1, size]] for knob, size in knobs.items()]
    return {
        "input": [target, name, args, {}],
        "config": {"index": 0, "code_hash": None, "entity": entity},
        "result": [[0.001], error, 1.0, 1],
        "version": 0.2,
    }


def ansor(*splits, seconds=0.001):
    steps = [["CI", 5], *(["SP", 3, i, extent, tile, 1] for i, (extent, tile) in enumerate(splits))]
    return {"i": [['["hash"]', "llvm"], [[], steps]], "r": [[seconds], 0, 1.0, 1], "v": "v0.6"}


def metaschedule(*tiles, last="Parallel"):
    steps = [
        ["GetSBlock", [], ["matmul", "main"], ["b0"]],
        ["Annotate", ["b0", '"SSRSRS"'], ["meta_schedule.tiling_structure"], []],
        *(["SamplePerfectTile", ["l1"], [len(tile), 64], []] for tile in tiles),
        ["Reorder", [], [], []],
        [last, [], [], []],
    ]
    return [
        0,
        [[steps, [[2 + i, tile] for i, tile in enumerate(tiles)]], [0.001], {"kind": "llvm"}],
    ]


def write(path, *records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def seeds(database="t.db"):
    return [row[:6] for row in rows_of(database, "SELECT * FROM seeds ORDER BY slowdown")]


def nhwc(*kernel):
    return [tensor(1, 20, 14, 16), tensor(*kernel), [1, 1], [1, 1, 1, 1], [1, 1], "float32"]


ONE = [1, 1, 1]
CONV = [tensor(1, 64, 56, 56), tensor(128, 64, 3, 3), [2, 2], [1, 1, 1, 1], [1, 1], "NCHW"]
DEPTHWISE = [tensor(1, 32, 14, 14), tensor(32, 1, 3, 3), [1, 1], [0, 0, 0, 0], [2, 2], "NCHW"]
DENSE = [tensor(12, 40), tensor(48, 40), None, "float32"]
PRODUCT = ansor((12, [1, 2, 3]), (48, [1, 2, 8]), (40, [4]))

# The rows, columns and depth of the problem, and then of the tile.
CASES = {
    "autotvm_conv": (
        autotvm("conv2d_NCHWc.x86", CONV, {"tile_ic": 4, "tile_oc": 16, "tile_ow": 7}),
        (28 * 28, 128, 9 * 64, 7, 16, 4),
    ),
    "autotvm_depthwise": (
        autotvm("depthwise_conv2d_NCHWc.x86", DEPTHWISE, {"tile_oc": 8, "tile_ow": 5}),
        (10 * 10, 32, 9, 5, 8, 1),
    ),
    "autotvm_nhwc": (
        autotvm("conv2d_nhwc_spatial_pack.arm_cpu", nhwc(3, 3, 16, 32), {"tile_co": 8}),
        (20 * 14, 32, 9 * 16, 1, 8, 1),
    ),
    "autotvm_nhwc_for_cortex_m": (
        autotvm("conv2d_nhwc_dsp.arm_cpu", nhwc(3, 3, 32, 16), {"tile_co": 8}),
        (20 * 14, 32, 9 * 16, 1, 8, 1),
    ),
    "autotvm_nhwc_depthwise": (
        autotvm("depthwise_conv2d_nhwc.arm_cpu", nhwc(3, 3, 16, 2), {"tile_c": 4, "tile_w": 2}),
        (20 * 14, 32, 9, 2, 4, 1),
    ),
    "autotvm_dense": (
        autotvm("dense_pack.x86", DENSE, {"tile_y": 6, "tile_x": 16, "tile_k": 2}),
        (12, 48, 40, 6, 16, 2),
    ),
    "ansor_product": (PRODUCT, (12, 48, 40, 6, 16, 4)),
    "ansor_nhwc": (
        ansor((1, ONE), (7, ONE), (7, [1, 1, 7]), (32, [2, 1, 8]), (3, [3]), (3, [1]), (16, [2])),
        (49, 32, 144, 7, 8, 2),
    ),
    "ansor_nchw": (
        ansor((1, ONE), (32, [2, 1, 8]), (7, ONE), (7, [1, 1, 7]), (16, [2]), (3, [3]), (3, [1])),
        (49, 32, 144, 7, 8, 2),
    ),
    "ansor_blocked_depthwise": (
        ansor(
            (1, ONE), (8, [1, 2, 1]), (6, ONE), (6, [1, 1, 3]), (4, [1, 1, 4]), (3, [1]), (3, [1])
        ),
        (36, 32, 9, 3, 8, 1),
    ),
    "metaschedule": (metaschedule([2, 1, 2, 3], [1, 3, 2, 8], [10, 4]), (12, 48, 40, 6, 16, 4)),
}


@pytest.mark.parametrize(("record", "seed"), CASES.values(), ids=CASES)
def test_a_record_becomes_a_seed(record, seed):
    hone("db", "import", write("log", record), "-o", "t.db")
    assert seeds() == [seed]


def test_skipped_lines_are_counted_by_reason_and_stop_nothing():
    faster = ansor((12, [1, 1, 4]), (48, [1, 1, 24]), (40, [1]), seconds=0.0005)
    records = [
        PRODUCT,
        autotvm("conv2d_nchw.cuda", CONV, {}, target="cuda"),
        autotvm("conv2d_nchw_winograd.arm_cpu", CONV, {}),
        autotvm("dense_pack.x86", DENSE, {}, error=7),
        autotvm("dense_pack.x86", DENSE, {}, error=4),
        metaschedule([1, 1, 1, 1], last="Tensorize"),
        ansor((2**62, ONE), (2**62, ONE), (-1, [1])),
        {"hello": 1},
    ]
    lines = ["# a comment", *map(json.dumps, records), "", "[" * 100000, json.dumps(PRODUCT)[:50]]
    text = "\r\n".join([*lines, "\0" * 9, json.dumps(faster)])
    Path("log").write_bytes(text.encode("utf-8-sig"))
    [result] = hone_json("db", "import", "log", "-o", "t.db")["files"]
    assert result["skipped"] == {
        "tuned for a GPU or an accelerator": 1,
        "a Winograd schedule": 1,
        "it failed in TVM": 2,
        "tensorized": 1,
        "a field is missing or out of range": 1,
        "not a record of TVM or hone": 1,
        "a torn line, or not JSON": 3,
    }
    assert seeds() == [(12, 48, 40, 4, 24, 1), (12, 48, 40, 6, 16, 4)]
    assert hone_json("db", "import", "log", "-o", "t.db")["added"] == 0


def test_what_is_no_log_is_refused_and_nothing_is_imported(cnn):
    write("log", PRODUCT)
    assert "cnn.onnx: this is neither" in error_of("db", "import", "log", cnn[0], "-o", "t.db")
    assert not Path("t.db").exists()
    assert "hone db import" in error_of("compile", cnn[0], "--tuning-records", "log")


@needs_logs
def test_every_line_of_the_published_logs_is_read_or_skipped_with_a_reason():
    results = hone_json("db", "import", LOGS, "-o", "t.db")["files"]
    assert {Path(result["path"]) for result in results} == set(
        filter(Path.is_file, LOGS.rglob("*"))
    )
    for result in results:
        path = Path(result["path"])
        lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
        assert result["read"] + sum(result["skipped"].values()) == len(lines), path
        assert result["format"].lower() == path.relative_to(LOGS).parts[0]
        assert not {"a torn line, or not JSON", "a field is missing or out of range"} & set(
            result["skipped"]
        )


@needs_logs
@pytest.mark.slow
def test_the_seeds_of_a_resnet_log_are_measured_for_every_product():
    skeleton = SHARED / "models/full-size/resnet18.onnx.skeleton"
    subprocess.run([sys.executable, SHARED / "tools/inflate.py", ".", skeleton], check=True)
    log = LOGS / "ansor/bennu_x86_resnet18.json"
    result = hone("tune", "resnet18.onnx", "--tuning-records", log, "--trials", 150, "-o", "t.db")
    measured = rows_of(
        "t.db",
        "SELECT name, sum(origin = 'seed' AND outcome = 'timed' AND samples != '[]') "
        "FROM trials JOIN workloads w ON workload = w.id GROUP BY w.id",
    )
    counts = dict(measured)
    assert all((count > 0) == name.startswith(("conv", "matmul")) for name, count in counts.items())
    assert f"Measured {sum(counts.values())} seeds" in result.stdout
    inputs = {"input": floats(1, 3, 224, 224)}
    assert_matches_reference("resnet18.onnx", inputs, "--tuning-records", "t.db", "--require-tuned")
