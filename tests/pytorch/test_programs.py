"""Programs of torch.export as models, against eager PyTorch."""

import dataclasses
import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import hone
import numpy as np
import pytest
import torch
from torch import nn

ROWS = torch.export.Dim("rows", min=4, max=256)


def run_hone(*arguments, status=0, **environment):
    command = [sys.executable, "-m", "hone", *map(str, arguments)]
    package = {"PYTHONPATH": str(Path(hone.__file__).parents[1])}
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | package | environment
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@dataclasses.dataclass
class Result:
    scores: torch.Tensor


torch.export.register_dataclass(Result, serialized_type_name="library.Result")


class Gated(nn.Module):
    def __init__(self, size=16):
        super().__init__()
        self.last, self.first = nn.Linear(size, size), nn.Linear(size, size)

    def forward(self, gate, x):
        return Result(self.last(self.first(x).relu() * gate))


def program_of(network, size=16, rows=ROWS):
    inputs = torch.randn(8, size), torch.randn(8, size)
    return torch.export.export(network, inputs, dynamic_shapes=({0: rows}, {0: rows}))


def assert_gives(network, run, rows):
    gate, x = torch.randn(2, rows, 16)
    (got,) = run({"gate": gate.numpy(), "x": x.numpy()})
    np.testing.assert_allclose(got, network(gate, x).scores, atol=1e-4)


def test_a_program_brings_its_ranges():
    network = Gated()
    program = program_of(network)
    module = hone.compile(hone.load(program))
    for rows in (4, 256):
        assert_gives(network, module.run, rows)
    assert hone.compile(hone.load(program, dims={"size0": 5})).inputs[0].shape == (5, 16)
    with pytest.raises(hone.Error, match=r"exported for 'size0' in 4\.\.256, and not 1\.\.8"):
        hone.load(program, dims={"size0": (1, 8)})


def test_a_range_without_a_bound_must_be_given():
    with pytest.raises(hone.Error, match="size0"):
        hone.load(program_of(Gated(), rows=torch.export.Dim.DYNAMIC))


def test_a_file_loads_without_the_classes_of_its_results():
    network = Gated()
    torch.export.save(program_of(network), "m.pt2")
    assert_gives(network, hone.compile(hone.load("m.pt2")).run, 7)
    session = hone.InferenceSession("m.pt2")
    assert_gives(network, lambda feed: session.run(None, feed), 7)


def test_a_program_that_trains_is_refused():
    with pytest.raises(hone.Error, match=r"in place.*\.eval\(\)"):
        hone.load(torch.export.export(nn.BatchNorm1d(4), (torch.randn(3, 4),)))


def test_a_bad_file_or_a_python_without_pytorch_is_an_error():
    Path("m.pt2").write_text("no archive")
    assert "m.pt2: PyTorch cannot load it" in run_hone("inspect", "m.pt2", status=4)
    assert "HONE_PYTHON" in run_hone("inspect", "m.pt2", status=4, HONE_PYTHON="none")
    Path("bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"')
    Path("bare").chmod(0o755)
    assert "pip install torch" in run_hone("inspect", "m.pt2", status=4, HONE_PYTHON="./bare")


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, (os.path.abspath("made"),)


def test_a_pickle_in_a_file_does_not_run():
    torch.export.save(program_of(Gated()), "clean.pt2")
    torch.save(MakesFolder(), pickled := io.BytesIO())
    with zipfile.ZipFile("clean.pt2") as clean, zipfile.ZipFile("m.pt2", "w") as archive:
        for name in clean.namelist():
            archive.writestr(name, pickled.getvalue() if "sample" in name else clean.read(name))
    run_hone("inspect", "m.pt2", status=4)
    assert not Path("made").exists()


def test_the_plan_of_a_file_applies_under_torch_compile(runner, caplog):
    network, samples = Gated(512), torch.randn(9, 2, 200, 512)
    torch.export.save(program_of(network, 512), "m.pt2")
    Path("samples").mkdir()
    for i, (gate, x) in enumerate(samples[1:]):
        np.savez(f"samples/{i}.npz", gate=gate, x=x)
    budget = "--max-error", 0.05, "--sample-inputs", "samples", "--runner", runner
    run_hone("tune", "m.pt2", "-o", "t.db", "--trials", 8, "--target", "llvm -num-cores=1", *budget)

    fast = torch.compile(network, backend="hone", options={"database": "t.db", "max_error": 0.05})
    gate, x = (one.clone() for one in samples[0])
    for one in (gate, x):
        torch._dynamo.mark_dynamic(one, 0)
    fast(gate, x)
    got, wanted = fast(gate, x).scores, network(gate, x).scores
    assert 1e-5 < (got - wanted).norm() / wanted.norm() < 0.05, caplog.text
