"""Tunes and compiles with TVM, in a process of its own: python -m peers.metaschedule_job."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import onnx

from peers.workloads import Workload

CANNOT_IMPORT = 3
LIBRARY = "tvm.so"
SUMMARY = "tvm.json"
# Rough costs, to size the rounds by.
SECONDS_PER_ROUND = 4.0
SECONDS_PER_TRIAL = 0.6
FEWEST_ROUNDS = 6
SHORTEST_ROUND = 15.0


def set_threads(threads: int) -> None:
    """Call it before TVM is imported."""
    os.environ["TVM_NUM_THREADS"] = str(threads)
    os.environ["TVM_BIND_THREADS"] = "0"  # It would pin the thread that the other engines run on.


def tune(workload: Workload, threads: int, seconds: float = 0, trials: int = 0) -> Path | None:
    """Tunes for either budget. A finished job is not run again.

    Returns the library, or None if TVM cannot import the model.
    """
    if not (workload.folder / SUMMARY).exists():
        log = workload.folder / "tvm.log"
        command = [
            sys.executable,
            "-m",
            __name__,
            *map(str, [workload.path, threads, seconds, trials]),
        ]
        with log.open("w") as output:
            status = subprocess.run(command, stdout=output, stderr=output).returncode
        if status == CANNOT_IMPORT:
            return None
        if status:
            raise RuntimeError(f"TVM failed; see {log}")
    return workload.folder / LIBRARY


def describe(workload: Workload) -> str:
    job = json.loads((workload.folder / SUMMARY).read_text())
    return "{trials} trials on {tuned} of {tasks} tasks in {seconds:.0f} s".format(**job)


def fuse(path: Path, target: Any) -> Any:
    """The first half of TVM's static_shape_tuning_pipeline, with its weight prepacking."""
    import tvm
    from tvm.relax import get_pipeline, transform
    from tvm.relax.frontend.onnx import from_onnx

    if path.suffix == ".json":  # One function of TVM's te, which has nothing to fuse with.
        return tvm.ir.load_json(path.read_text())
    passes = [
        transform.DecomposeOpsForInference(),
        transform.CanonicalizeBindings(),
        get_pipeline("zero"),
        transform.AttachAttrLayoutFreeBuffers(),
    ]
    with target:
        return tvm.transform.Sequential(passes)(from_onnx(onnx.load(path)))


def build_candidate(module: Any, target: Any, _params: Any) -> Any:
    """TVM's own builder, less its import of tensor intrinsics.

    That takes half a minute in every round, and no float32 schedule for a CPU uses them.
    """
    import tvm
    from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

    return tvm.driver.build(
        RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module), target
    )


def search_in_full(
    module: Any, target: Any, folder: Path, trials: int
) -> tuple[Any, dict[str, float]]:
    """With MetaSchedule's own strategy, rounds and timing."""
    from tvm.s_tir import meta_schedule as ms

    tasks = ms.relax_integration.extract_tasks(module, target)
    contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
        tasks, str(folder), seed=1
    )
    start = time.monotonic()
    database = ms.tune_tasks(
        tasks=contexts,
        task_weights=weights,
        work_dir=str(folder),
        max_trials_global=trials,
        builder=ms.builder.LocalBuilder(f_build=build_candidate),
        database=ms.database.MemoryDatabase(),
    )
    return database, summary_of(database, len(tasks), len(tasks), start)


def summary_of(database: Any, tuned: int, tasks: int, start: float) -> dict[str, float]:
    seconds = time.monotonic() - start
    return {"trials": len(database), "tuned": tuned, "tasks": tasks, "seconds": seconds}


def search_within(
    module: Any, target: Any, folder: Path, seconds: float
) -> tuple[Any, dict[str, float]]:
    """MetaSchedule has no time budget, so it is stopped at its first chance after the deadline.

    Its defaults are made for hours: within minutes most tasks would get no record, and so scalar
    loops. Rounds and populations therefore shrink to the budget, and heavy tasks go first. The
    clock starts after its set-up.
    """
    from tvm.ir.utils import derived_object
    from tvm.s_tir import meta_schedule as ms
    from tvm.s_tir.analysis import estimate_tir_flops

    tasks = ms.relax_integration.extract_tasks(module, target)
    tasks.sort(key=lambda task: -task.weight * estimate_tir_flops(task.dispatched[0]))
    round_seconds = seconds / max(len(tasks), min(FEWEST_ROUNDS, seconds / SHORTEST_ROUND))
    round_size = int(min(max((round_seconds - SECONDS_PER_ROUND) / SECONDS_PER_TRIAL, 2), 64))
    strategy = ms.search_strategy.EvolutionarySearch(
        population_size=8 * round_size, init_min_unmeasured=round_size, genetic_num_iters=3
    )
    contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
        tasks, str(folder), strategy=strategy, seed=1
    )
    builder = ms.builder.LocalBuilder(f_build=build_candidate)
    runner = ms.runner.LocalRunner(
        evaluator_config=ms.runner.EvaluatorConfig(number=1, min_repeat_ms=20)
    )
    database = ms.database.MemoryDatabase()
    tuned: set[int] = set()
    overdue = threading.Event()

    class Deadline(ms.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(self, scheduler: Any, task: int, *_results: Any) -> None:
            tuned.add(task)
            if overdue.is_set() or time.monotonic() - start < seconds:
                return
            overdue.set()
            # The scheduler collects results lazily, and those of other tasks would be lost.
            for other in set(range(len(contexts))) - {task}:
                scheduler.touch_task(other)
            raise TimeoutError

    start = time.monotonic()
    try:
        ms.tune_tasks(
            tasks=contexts,
            task_weights=weights,
            work_dir=str(folder),
            max_trials_global=1 << 30,
            num_trials_per_iter=round_size,
            builder=builder,
            runner=runner,
            database=database,
            measure_callbacks=[*ms.MeasureCallback.create("default"), derived_object(Deadline)()],
        )
    except RuntimeError:  # What any error becomes on its way through TVM.
        if not overdue.is_set():
            raise
    return database, summary_of(database, len(tuned), len(tasks), start)


def main(path: Path, threads: int, seconds: float, trials: int) -> int:
    set_threads(threads)
    import tvm
    from tvm.relax import transform

    cpu = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": threads})
    try:
        module = fuse(path, target)
    except Exception as error:
        print(error)
        return CANNOT_IMPORT
    if trials:
        database, summary = search_in_full(module, target, path.parent / "tvm", trials)
    else:
        database, summary = search_within(module, target, path.parent / "tvm", seconds)
    with target, database, tvm.transform.PassContext(opt_level=3):
        passes = [
            transform.MetaScheduleApplyDatabase(),
            transform.SplitLayoutRewritePreproc(),
            transform.FoldConstant(),
        ]
        module = tvm.transform.Sequential(passes)(module)
        tvm.compile(module, target).export_library(str(path.parent / LIBRARY))
    (path.parent / SUMMARY).write_text(json.dumps(summary))
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])))
