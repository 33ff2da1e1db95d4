"""What surrounds a language model: its flags, its last logits, and drawing its tokens."""

import shlex
from collections import Counter
from contextlib import chdir

import hone as api
import language_models as lm
import numpy as np
import pytest
from conftest import assert_close, error_of, hone, save_model
from onnx.helper import make_node as node

LONGEST_TEXT = lm.LONGEST_PAST + 1


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """Its file, and a module that gives the last logits."""
    folder = tmp_path_factory.mktemp("decoder")
    with chdir(folder):
        model = api.load(lm.save_decoder(), dims=lm.DIMS, state=lm.STATE)
    return folder / "lm.onnx", api.compile(model, "llvm -num-cores=1", last_logits=True)


def greedy(model, prompt, tokens):
    text = list(prompt)
    for _ in range(tokens):
        text.append(int(lm.exact_logits(model, text)[-1].argmax()))
    return text[len(prompt) :]


def test_the_flags_from_inspect_compile_a_decoder_that_verifies():
    model = lm.save_decoder()
    lines = hone("inspect", model).stdout.splitlines()
    flags = shlex.split(next(line for line in lines if line.startswith("  --dim")))
    hone("compile", model, *flags)
    text = lm.text(0, 9)
    got = api.load_module("module.tar").run(lm.feed(text, 0, 9))
    assert_close(got, [lm.exact_logits(model, text)[None, -1:]])
    np.savez("in.npz", **lm.feed(text, 0, 9))
    hone("verify", "module.tar", model, "-i", "in.npz")


def test_last_logits_need_positions():
    model = save_model("m.onnx", [node("Relu", ["x"], ["y"])], {"x": [8, 4]})
    assert "must be [batch, position, class]" in error_of("compile", model, "--last-logits")


def test_a_long_prompt_goes_in_pieces_and_later_ones_share_its_start(decoder):
    model, module = decoder
    text = lm.text(1, 2 * lm.LONGEST_RUN + 5)
    for prompt in (text, [*text, 7, 8], text[:20], text[:20], text[3:9]):
        assert list(module.generate(prompt, max_tokens=6)) == greedy(model, prompt, 6)
    module.run(lm.feed(text, 11, 12))
    assert list(module.generate(text[3:9], max_tokens=3)) == greedy(model, text[3:9], 3)


def test_two_texts_may_take_turns(decoder):
    model, module = decoder
    prompts = [lm.text(2, 5), lm.text(3, 7)]
    pairs = list(zip(*(module.generate(x, max_tokens=4) for x in prompts), strict=True))
    assert pairs == list(zip(*(greedy(model, x, 4) for x in prompts), strict=True))


def test_a_text_ends_at_a_stop_token_or_with_the_cache(decoder):
    model, module = decoder
    prompt = lm.text(4, LONGEST_TEXT - 5)
    wanted = greedy(model, prompt, 6)
    assert list(module.generate(prompt)) == wanted
    assert (
        list(module.generate(prompt, stop_tokens=wanted[3:4])) == wanted[: wanted.index(wanted[3])]
    )
    with pytest.raises(api.Error, match="outgrown"):
        list(module.generate(prompt, max_tokens=7))


@pytest.mark.parametrize(
    "options", [{"top_k": 4}, {"temperature": 0.3}, {"top_k": 8, "top_p": 0.6, "temperature": 2}]
)
def test_tokens_are_drawn_by_their_chances(decoder, options):
    model, module = decoder
    prompt, draws = lm.text(5, 3), 3000
    logits = lm.exact_logits(model, prompt)[-1]
    likeliest = np.argsort(-logits)[: options.get("top_k")]
    chances = np.exp(lm.log_softmax(logits[likeliest] / options.get("temperature", 1)))
    chances = chances[np.cumsum(chances) - chances < options.get("top_p", 2)]
    drawn = Counter(next(module.generate(prompt, seed=seed, **options)) for seed in range(draws))
    assert set(drawn) <= set(likeliest[: len(chances)])
    shares = [drawn[token] / draws for token in likeliest[: len(chances)]]
    np.testing.assert_allclose(shares, chances / chances.sum(), atol=0.03)


def test_only_a_seed_repeats_a_text(decoder):
    def text(seed):
        return list(decoder[1].generate([1], max_tokens=12, temperature=1, seed=seed))

    assert text(1) == text(1) != text(2)
    assert text(None) != text(None)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "empty"),
        ([-1], {}, "no token id"),
        ([lm.WORDS], {}, "out of range"),
        ([0] * (LONGEST_TEXT + 1), {}, "shorten it"),
        ([0], {"top_p": 0}, "top-p"),
        ([0], {"temperature": -1}, "temperature"),
    ],
)
def test_bad_requests_leave_the_module_sound(decoder, prompt, options, message):
    model, module = decoder
    with pytest.raises(api.Error, match=message):
        next(module.generate(prompt, **options))
    assert list(module.generate([0, 1], max_tokens=2)) == greedy(model, [0, 1], 2)
