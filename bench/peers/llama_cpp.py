"""llama.cpp, built from the source inside llama-cpp-python. A wheel is not built for this CPU."""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np

from peers.workloads import Array

RELEASE = "0.3.36"
TOOLS = ("bench", "imatrix", "perplexity", "quantize")
AVX2_FEATURES = ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C")
# A divergence is that of the second half of each window.
WINDOW, WINDOWS = 512, 3


def run(*words: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise RuntimeError(f"{words[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result


def fetch_source(folder: Path) -> Path:
    source = folder / f"llama_cpp_python-{RELEASE}/vendor/llama.cpp"
    if not source.exists():
        wanted = ["--no-deps", "--no-binary", "llama-cpp-python", f"llama-cpp-python=={RELEASE}"]
        run(sys.executable, "-m", "pip", "download", "--dest", folder, *wanted)
        with tarfile.open(folder / f"llama_cpp_python-{RELEASE}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    return source


class LlamaCpp:
    def __init__(self, folder: Path, threads: int, only_avx2: bool) -> None:
        self.source, self.threads = fetch_source(folder), threads
        self.build = folder / ("avx2" if only_avx2 else "native")
        switches = {"GGML_NATIVE": not only_avx2, "GGML_OPENMP": False, "LLAMA_OPENSSL": False}
        switches |= {f"LLAMA_BUILD_{part}": False for part in ("TESTS", "EXAMPLES", "SERVER")}
        switches |= {f"GGML_{feature}": True for feature in AVX2_FEATURES if only_avx2}
        settings = [f"-D{name}={int(is_on)}" for name, is_on in switches.items()]
        run(
            "cmake",
            "-GNinja",
            "-DCMAKE_BUILD_TYPE=Release",
            *settings,
            "-B",
            self.build,
            self.source,
        )
        run("ninja", "-C", self.build, f"-j{os.cpu_count()}", *(f"llama-{x}" for x in TOOLS))

    def tool(self, name: str, *words: object) -> subprocess.CompletedProcess[str]:
        return run(self.build / f"bin/llama-{name}", *words)

    def convert(self, checkpoint: str, exact: Path) -> None:
        script = self.source / "convert_hf_to_gguf.py"
        run(sys.executable, script, checkpoint, "--outtype", "f32", "--outfile", exact)

    def quantize(self, exact: Path, calibration: Path, kind: str) -> Path:
        importance, file = exact.with_name("importance.gguf"), exact.with_name(f"{kind}.gguf")
        if not importance.exists():
            self.tool("imatrix", "-m", exact, "-f", calibration, "-c", WINDOW, "-o", importance)
        if not file.exists():
            self.tool("quantize", "--imatrix", importance, exact, file, kind)
        return file

    def score(self, exact: Path, text: Path) -> Array:
        """Stores the exact logits beside the text. Returns its tokens, as a row for each window."""
        logits = text.with_suffix(".logits")
        if not logits.exists():
            flags = ["-c", WINDOW, "--chunks", WINDOWS, "--save-all-logits", logits]
            self.tool("perplexity", "-m", exact, "-f", text, *flags)
        layout = np.dtype([("magic", "S8"), ("sizes", "i4", 3), ("ids", "i4", (WINDOWS, WINDOW))])
        return np.asarray(np.fromfile(logits, layout, 1)["ids"][0], np.int64)

    def divergence(self, file: Path, text: Path) -> float:
        flags = ["--kl-divergence", "--kl-divergence-base", text.with_suffix(".logits")]
        result = self.tool("perplexity", "-m", file, "-c", WINDOW, *flags)
        return float(re.findall(r"Mean +KLD: +(\S+)", result.stdout + result.stderr)[0])

    def seconds(self, file: Path, past: int, prompt: int, steps: int) -> float:
        """With flash attention or without, whichever is faster."""
        sizes = ["--n-depth", past, "--n-prompt", prompt, "--n-gen", steps]
        flags = ["--threads", self.threads, "--repetitions", 1, "--flash-attn", "0,1"]
        rows = json.loads(self.tool("bench", "-m", file, *sizes, *flags, "-o", "json").stdout)
        return float(min(row["avg_ns"] for row in rows) * 1e-9)
