"""Writes a decoder with random weights and prompts for it, and reports a job's peak memory.

The model has the shape of Llama, the operators of onnxruntime-genai's exports and external data.
The defaults give it a billion parameters, which take 4 GB on disk, and as much again in TMPDIR.
"""

import argparse
import os
import resource
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from peers.workloads import Array

HEAD, SHARING_HEADS, LONGEST_TEXT, PROMPTS, PROMPT_TOKENS = 64, 8, 1024, 6, 64
FLAGS = [
    *("--dim", "batch=1", "--dim", "new=1..128", "--dim", f"past=0..{LONGEST_TEXT - 128}"),
    *("--state", "present.*=past_key_values.*", "--last-logits"),
]


class DecoderWriter:
    """Appends each weight to the data file at once, so that it holds only one."""

    def __init__(self, path: Path, width: int) -> None:
        self.path, self.width = path, width
        self.data = path.with_suffix(".data")
        self.data.write_bytes(b"")
        self.random = np.random.default_rng(0)
        self.graph = helper.make_graph([], "decoder", [], [])

    def constant(self, values: Array) -> str:
        tensor = self.graph.initializer.add(name=f"w{len(self.graph.initializer)}")
        tensor.data_type = helper.np_dtype_to_tensor_dtype(values.dtype)
        tensor.dims.extend(values.shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=self.data.name)
        tensor.external_data.add(key="offset", value=str(self.data.stat().st_size))
        tensor.external_data.add(key="length", value=str(values.nbytes))
        with self.data.open("ab") as file:
            values.tofile(file)
        return str(tensor.name)

    def weights(self, rows: int, columns: int, deviation: float) -> str:
        uniform = self.random.random((rows, columns), np.float32)
        return self.constant((uniform - 0.5) * np.float32(deviation * 12**0.5))

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def dense(self, rows: str, terms: int, columns: int) -> str:
        return self.add("MatMul", rows, self.weights(terms, columns, terms**-0.5))

    def normalized(self, rows: str) -> str:
        gain = self.constant(np.ones(self.width, np.float32))
        return self.add("SimplifiedLayerNormalization", rows, gain, axis=-1, epsilon=1e-5)

    def attention(self, rows: str, layer: int, shared: list[str]) -> str:
        heads = self.width // HEAD
        key_heads = max(heads // SHARING_HEADS, 1)
        parts = [self.dense(rows, self.width, n * HEAD) for n in (heads, key_heads, key_heads)]
        pasts = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        presents = [name.replace("past_key_values", "present") for name in pasts]
        shape: list[int | str] = ["batch", key_heads, "past", HEAD]
        self.graph.input.extend(helper.make_tensor_value_info(x, 1, shape) for x in pasts)
        self.graph.output.extend(helper.make_tensor_value_info(x, 1, None) for x in presents)
        node = helper.make_node(
            "GroupQueryAttention",
            [*parts, *pasts, *shared],
            [f"attended{layer}", *presents],
            domain="com.microsoft",
            num_heads=heads,
            kv_num_heads=key_heads,
            do_rotary=1,
        )
        self.graph.node.append(node)
        return self.dense(node.output[0], self.width, self.width)

    def lengths_and_angles(self) -> list[str]:
        """The inputs that all attention nodes have in common."""
        one = self.constant(np.ones(1, np.int64))
        last = self.add("Sub", self.add("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self.add("Shape", "attention_mask", start=1)
        angles = np.outer(np.arange(LONGEST_TEXT), 1e-4 ** np.linspace(0, 1, HEAD // 2))
        return [
            *(self.add("Cast", length, to=TensorProto.INT32) for length in (last, total)),
            *(self.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)),
        ]

    def write(self, layers: int, words: int) -> None:
        port, wide = helper.make_tensor_value_info, 11 * self.width // 4
        self.graph.input.append(port("input_ids", TensorProto.INT64, ["batch", "new"]))
        self.graph.input.append(port("attention_mask", TensorProto.INT64, ["batch", "past + new"]))
        self.graph.output.append(port("logits", TensorProto.FLOAT, None))
        shared = self.lengths_and_angles()
        rows = self.add("Gather", self.weights(words, self.width, 1), "input_ids")
        for layer in range(layers):
            rows = self.add("Add", rows, self.attention(self.normalized(rows), layer, shared))
            normal = self.normalized(rows)
            gate, up = (self.dense(normal, self.width, wide) for _ in range(2))
            active = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
            rows = self.add("Add", rows, self.dense(active, wide, self.width))
        self.dense(self.normalized(rows), self.width, words)
        self.graph.node[-1].output[0] = "logits"
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(self.graph, opset_imports=opsets, ir_version=10), self.path)


def save_prompts(folder: Path, words: int) -> None:
    folder.mkdir(exist_ok=True)
    for seed in range(PROMPTS):
        tokens = np.random.default_rng(seed).integers(0, words, PROMPT_TOKENS)
        np.save(folder / f"{seed}.npy", tokens)


def main() -> None:
    parser = argparse.ArgumentParser("bench/compare --seeded-decoder", description=__doc__)
    parser.add_argument("--layers", type=int, default=20)
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--words", type=int, default=32000)
    parser.add_argument("--seconds", type=float, default=1200, help="of tuning")
    parser.add_argument("--work", type=Path, default=Path("build/peers/seeded"))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    model, prompts, database = (arguments.work / x for x in ("model.onnx", "prompts", "job.db"))
    writer = DecoderWriter(model, arguments.width)
    writer.write(arguments.layers, arguments.words)
    save_prompts(prompts, arguments.words)
    database.unlink(missing_ok=True)
    job = ["--max-divergence", 0.05, "--sample-inputs", prompts, "--time-budget", arguments.seconds]
    command = [os.environ["HONE"], "tune", model, *FLAGS, *job, "-o", database]
    subprocess.run(list(map(str, command)), check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    size = writer.data.stat().st_size
    print(f"The job's peak is {peak / 1e9:.2f} GB, or {peak / size:.2f} times the model's size.")


if __name__ == "__main__":
    main()
