"""Operators that draw random numbers."""

import hone
import numpy as np
import pytest
from conftest import assert_close, floats
from conftest import hone as command
from firmware import INVOKE, run_archive
from text_models import model_of, one_node


def test_random_numbers_differ_between_trips_and_runs_until_a_reset():
    text = """g (int64 n) => (y) {
      y = Loop(n, "")
          <body = step (int64 i, bool c) => (c, r) { r = RandomUniform<shape = [50]>() }>
    }"""
    module = hone.compile(hone.load(model_of(text), max_extent=9))
    first, second = (module.run({"n": np.array(9)})[0] for _ in range(2))
    assert len(np.unique([first, second])) > 890
    module.reset()
    assert_close(module.run({"n": np.array(9)}), [first], tolerance=0)


def test_random_numbers_have_their_distribution_and_follow_their_seed():
    def draw(operator, x, target="llvm", **attributes):
        model, feeds = one_node(operator, [x], **attributes)
        return hone.compile(hone.load(model), target).run(feeds)[0]

    many = np.zeros(100_000, "f")
    normal = draw("RandomNormalLike", many, mean=3.0, scale=2.0, seed=1.0)
    quantiles = np.quantile(normal, [0.0228, 0.1587, 0.5, 0.8413, 0.9772])
    np.testing.assert_allclose(quantiles, [-1, 1, 3, 5, 7], atol=0.06)
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.02
    uniform = draw("RandomUniformLike", many, low=-1.0, seed=1.0)
    np.testing.assert_allclose(np.histogram(uniform, 8, (-1, 1))[0], 12_500, rtol=0.04)
    assert np.array_equal(uniform, draw("RandomUniformLike", many, "c", low=-1.0, seed=1.0))
    assert np.mean(uniform == draw("RandomUniformLike", many, low=-1.0, seed=2.0)) < 0.001
    assert draw("Bernoulli", many + np.float32(0.3)).mean() == pytest.approx(0.3, abs=0.01)
    shares = np.float32([0.1, 0.2, 1e-30, 0.4, 0.3])
    classes = draw("Multinomial", np.log(shares)[None], sample_size=100_000)
    np.testing.assert_allclose(np.bincount(classes[0]) / 100_000, shares, atol=0.01)


def noise(seed="", length=64):
    return model_of(f"g (float[{length}] x) => (y) {{ y = RandomUniformLike{seed}(x) }}")


@pytest.mark.parametrize("flags", [[], ["--runtime", "crt"]])
@pytest.mark.parametrize(("seed", "different"), [("", 3), ("<seed = 7.0>", 1)])
def test_without_a_seed_each_object_has_its_own(seed, different, flags):
    command("compile", noise(seed), *flags)
    draws = [hone.load_module("module.tar").run({"x": floats(64)})[0] for _ in range(3)]
    assert len(np.unique(draws, axis=0)) == different


def test_firmware_brings_its_own_seed():
    command("compile", noise(), "--target", "c -mcpu=cortex-m4")

    def draw(seed):
        call = INVOKE.replace("  if (", f"  hone_default_seed(workspace, {seed});\n  if (", 1)
        return run_archive("module.tar", {"x": floats(64)}, call)[0]

    assert len(np.unique([draw(1), draw(2), draw(1)], axis=0)) == 2


def test_a_session_goes_on_with_its_sequence_in_a_new_build():
    model = noise("<seed = 7.0>", "n")
    module = hone.compile(hone.load(model, dims={"n": (1, 2000)}))
    session = hone.InferenceSession(model)
    for length in (40, 40, 2000, 40):
        feed = {"x": floats(length)}
        assert_close(session.run(None, feed), module.run(feed), tolerance=0)
