"""Compares a language model with llama.cpp's quantized files of it, at equal divergence.

One job tunes for the largest divergence of those files, and hone is then built for each one's own.
Both engines calibrate on the start of Python's manual. Divergences are measured on later pages of
it, and on a licence, as a text of another subject. The work folder keeps what is finished.
"""

import argparse
import os
import statistics
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import hone
import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

from peers import report
from peers.llama_cpp import WINDOW, LlamaCpp, run
from peers.workloads import Array

KINDS = ("Q8_0", "Q4_K_M", "Q4_0")
PROMPT, PROMPTS = WINDOW // 2, 12
# The tokens in the cache, in one run, and then in steps.
TIMINGS = {"Prompt": (0, PROMPT, 0), "Step": (PROMPT, 0, 64), "Late step": (7 * PROMPT, 0, 64)}
FLAGS = [
    *("--dim", "batch_size=1", "--dim", f"sequence_length=1..{PROMPT}"),
    *("--dim", "past_sequence_length=0..2048", "--state", "present.*=past_key_values.*"),
    "--last-logits",
]


def write_texts(work: Path, checkpoint: str) -> list[Path]:
    """Also the prompts, and their text for llama.cpp. Returns the texts to measure on."""
    words = " ".join(topics[name] for name in sorted(topics)).split()
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    tokens = tokenizer.encode(" ".join(words[: PROMPTS * PROMPT]))[: PROMPTS * PROMPT]
    (work / "prompts").mkdir(exist_ok=True)
    for number, prompt in enumerate(np.reshape(tokens, (PROMPTS, PROMPT))):
        np.save(work / f"prompts/{number}.npy", prompt)
    (work / "calibration.txt").write_text(tokenizer.decode(tokens))
    licence = (Path(__file__).parents[2] / "LICENSE").read_text().split()
    texts = {work / "alike.txt": words[2 * PROMPTS * PROMPT :], work / "unlike.txt": licence}
    for path, text in texts.items():
        path.write_text(" ".join(text[: 8 * WINDOW]))
    return list(texts)


def inputs_for(tokens: Array, past: int) -> dict[str, Array]:
    end = past + len(tokens)
    return {
        "input_ids": tokens[None],
        "position_ids": np.arange(past, end)[None],
        "attention_mask": np.ones((1, end), np.int64),
    }


def log_chances(logits: Array) -> Array:
    wide = logits.astype(np.float64)
    return np.asarray(wide - np.logaddexp.reduce(wide, axis=-1, keepdims=True))


def exact_log_chances(model: Path, windows: Array) -> list[Array]:
    session = onnxruntime.InferenceSession(model)
    caches = {
        port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }
    runs = (session.run(["logits"], inputs_for(window, 0) | caches) for window in windows)
    return [log_chances(logits[0, PROMPT:-1]) for (logits,) in runs]


def divergence_of(module: hone.Module, windows: Array, exact: list[Array]) -> float:
    nats = []
    for window, rows in zip(windows, exact, strict=True):
        module.reset()
        module.run(inputs_for(window[:PROMPT], 0))
        for past, wanted in enumerate(rows, PROMPT):
            own = log_chances(module.run(inputs_for(window[past : past + 1], past))[0][0, 0])
            nats.append(float(np.exp(wanted) @ (wanted - own)))
    return statistics.mean(nats)


def seconds_of(module: hone.Module, past: int, prompt: int, steps: int) -> float:
    tokens = np.arange(PROMPT)
    module.reset()
    for first in range(0, past, PROMPT):
        module.run(inputs_for(tokens, first))
    feeds = [inputs_for(tokens[:prompt], past)] if prompt else []
    feeds += [inputs_for(tokens[step : step + 1], past + step) for step in range(steps)]
    start = time.perf_counter()
    for feed in feeds:
        module.run(feed)
    return time.perf_counter() - start


def speed_cells(module: hone.Module, peer: LlamaCpp, file: Path, rounds: int) -> list[str]:
    cells = []
    for sizes in TIMINGS.values():
        pairs = [(seconds_of(module, *sizes), peer.seconds(file, *sizes)) for _ in range(rounds)]
        rate = sum(sizes[1:]) / statistics.median(own for own, _ in pairs)
        cells.append(f"{statistics.median(theirs / own for own, theirs in pairs):.2f} ({rate:.0f})")
    return cells


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/compare --decoders", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--seconds", type=float, default=600, help="of tuning")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--avx2", action="store_true", help="build both without AVX-512 and VNNI")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--work", type=Path, default=Path("build/peers/decoders"))
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    work = arguments.work.resolve() / Path(arguments.model).name
    work.mkdir(parents=True, exist_ok=True)
    peer = LlamaCpp(work.parent, arguments.threads, arguments.avx2)
    checkpoint = snapshot_download(arguments.model, allow_patterns=["*.json", "*.safetensors"])
    model, exact_file = work / "onnx/model.onnx", work / "float32.gguf"
    if not model.exists():
        task = ["--task", "text-generation-with-past", "--model", checkpoint]
        run(sys.executable, "-m", "optimum.exporters.onnx", *task, model.parent)
    if not exact_file.exists():
        peer.convert(checkpoint, exact_file)
    texts = write_texts(work, checkpoint)
    windows = [peer.score(exact_file, text) for text in texts]
    files = [peer.quantize(exact_file, work / "calibration.txt", kind) for kind in KINDS]
    bounds = {file: [peer.divergence(file, text) for text in texts] for file in files}

    cpu = "x86-64-v3" if arguments.avx2 else "native"
    flags = [model, *FLAGS, "--target", f"llvm -mcpu={cpu} -num-cores={arguments.threads}"]
    database, package = work / f"{cpu}-{arguments.threads}.db", work / "module.tar"
    budget = ["--max-divergence", max(alike for alike, _ in bounds.values())]
    job = ["--sample-inputs", work / "prompts", "--time-budget", arguments.seconds]
    run(os.environ["HONE"], "tune", *flags, *budget, *job, "-o", database)

    exact, rows = [exact_log_chances(model, each) for each in windows], []
    for file, theirs in bounds.items():
        records = ["--max-divergence", theirs[0], "--tuning-records", database]
        run(os.environ["HONE"], "compile", *flags, *records, "-o", package)
        module = hone.load_module(package)
        sizes = " / ".join(f"{x.stat().st_size / 1e6:.0f}" for x in (package, file))
        ours = [divergence_of(module, *text) for text in zip(windows, exact, strict=True)]
        divergences = [f"{own:.4f} / {other:.4f}" for own, other in zip(ours, theirs, strict=True)]
        speeds = speed_cells(module, peer, file, arguments.rounds)
        rows.append([file.stem, sizes, *divergences, *speeds])
    print("hone / llama.cpp, and hone's speed-ups with its tokens in a second")
    print(report.table(["Peer", "MB", "Divergence", "On another subject", *TIMINGS], rows))


if __name__ == "__main__":
    main()
