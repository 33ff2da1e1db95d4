"""The tables, in Markdown, and the plot."""

import math
import statistics
from pathlib import Path

from peers.comparison import HONE, ONNX_RUNTIME, OPENVINO, TVM, Comparison

PEERS = (ONNX_RUNTIME, OPENVINO, TVM)


def table(heads: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


def speed_up(result: Comparison, peer: str) -> str:
    if peer not in result.samples:
        return "-"
    ratios = result.speed_ups(peer)
    return f"{statistics.median(ratios):.2f} ({ratios[1]:.2f} to {ratios[-2]:.2f})"


def speed_table(results: list[Comparison]) -> str:
    return table(
        ["Workload", "hone, ms", *PEERS, f"{TVM}'s job"],
        [
            [
                result.name,
                f"{1e3 * statistics.median(result.samples[HONE]):.2f}",
                *(speed_up(result, peer) for peer in PEERS),
                result.tvm_job,
            ]
            for result in results
        ],
    )


def memory_table(results: list[Comparison]) -> str:
    engines = (HONE, ONNX_RUNTIME)
    return table(
        ["Model", *(f"{name}, {what} MB" for name in engines for what in ("peak", "steady"))],
        [
            [r.name, *(f"{size:.0f}" for name in engines for size in r.memory[name])]
            for r in results
        ],
    )


def plot(results: list[Comparison], path: Path) -> None:
    """Each time is hone's final one times a ratio of interleaved runs, so drift does not show."""
    from matplotlib.figure import Figure

    columns = min(len(results), 3)
    rows = math.ceil(len(results) / columns)
    figure = Figure(figsize=(3.4 * columns, 2.6 * rows + 0.4), layout="constrained")
    for number, result in enumerate(results):
        final = result.samples[HONE]

        def milliseconds(samples: list[float], final: list[float] = final) -> float:
            ratios = (one / other for one, other in zip(samples, final, strict=True))
            return 1e3 * statistics.median(final) * statistics.median(ratios)

        axes = figure.add_subplot(rows, columns, number + 1)
        times = [milliseconds(samples) for samples in result.progress.values()]
        axes.plot(list(result.progress), times, marker="o", label=HONE)
        for peer, colour, style in ((ONNX_RUNTIME, "C1", "--"), (OPENVINO, "C2", ":")):
            if peer in result.samples:
                times.append(milliseconds(result.samples[peer]))
                axes.axhline(times[-1], color=colour, linestyle=style, label=peer)
        axes.set(
            title=result.name, xlabel="tuning, s", ylabel="latency, ms", ylim=(0, 1.1 * max(times))
        )
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=90)
