from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, TypeVar

from hone import _native
from hone._model import Task

_Option = TypeVar("_Option")


@dataclass(frozen=True)
class Stage:
    """One tensor of a task, as it was when it was asked for. A step also takes its name alone."""

    name: str
    shape: tuple[int, ...]
    reduction: tuple[int, ...]
    """The extents of the axes that it reduces over. Their numbers follow those of `shape`."""
    reads: tuple[str, ...]
    """The stages and operands whose elements it reads, in the order of its formula."""
    is_constant: bool
    """Whether it is computed at compile time, as a copy of weights is."""


@dataclass(frozen=True)
class Loop:
    """A loop that walks one axis of a stage in pieces of `step`."""

    stage: str
    axis: int
    step: int
    is_trivial: bool = field(default=False, repr=False)
    """It came of a factor of 1, and stands for no loop."""


def _name(stage: Stage | str) -> str:
    return stage.name if isinstance(stage, Stage) else stage


class Schedule:
    """The schedule of one task, made step by step from plain loops.

    An illegal step raises `hone.Error` with the reason, and changes nothing. Some steps are illegal
    only together, which shows when the schedule is printed or built. `str(schedule)` gives the
    loops.

    Args:
        task: From `hone.extract_tasks`.
        seed: Makes the sampling instructions random. Without it, each takes its first option.
    """

    def __init__(self, task: Task, seed: int | None = None) -> None:
        if not isinstance(task, Task):
            raise TypeError(f"expected a task from hone.extract_tasks(), not {type(task).__name__}")
        self._start(_native.Sketch(task._handle, seed or 0, seed is not None), task.workload_key)

    @classmethod
    def _of(cls, sketch: _native.Sketch) -> Self:
        schedule = cls.__new__(cls)
        schedule._start(sketch, "")
        return schedule

    def _start(self, sketch: _native.Sketch, workload_key: str) -> None:
        self._sketch = sketch
        self._workload_key = workload_key
        self._decisions = 0

    def __str__(self) -> str:
        return self._sketch.lowered()

    @property
    def trace(self) -> str:
        """The decisions and the steps so far, as a database stores them."""
        return self._sketch.trace()

    @property
    def lanes(self) -> int:
        """The floats in one vector of the target."""
        return self._sketch.machine()[0]

    @property
    def registers(self) -> int:
        """The target's vector registers."""
        return self._sketch.machine()[1]

    @property
    def cores(self) -> int:
        """The target's threads."""
        return self._sketch.machine()[2]

    @property
    def stages(self) -> list[Stage]:
        """The computed stages, producers first. The last one is the output."""
        return [
            Stage(name, tuple(shape), tuple(reduction), tuple(reads), is_constant)
            for name, shape, reduction, reads, is_constant in self._sketch.stages()
        ]

    def stage(self, name: str) -> Stage:
        """The computed stage of that name."""
        stages = {stage.name: stage for stage in self.stages}
        if name not in stages:
            raise _native.Error(f"there is no stage {name!r}; the stages are {list(stages)}")
        return stages[name]

    def get_loops(self, stage: Stage | str) -> list[Loop]:
        """The loops of a stage, outermost first."""
        return [Loop(_name(stage), axis, step) for axis, step in self._sketch.loops(_name(stage))]

    def extent(self, loop: Loop) -> int:
        """The trips of a loop, for one whole piece of the loop of its axis around it."""
        stage = self.stage(loop.stage)
        coarser = [
            other.step
            for other in self.get_loops(stage)
            if other.axis == loop.axis and other.step > loop.step
        ]
        span = min([(*stage.shape, *stage.reduction)[loop.axis], *coarser])
        return 1 if loop.is_trivial else -(-span // loop.step)

    def sample_categorical(self, options: Sequence[_Option], name: str | None = None) -> _Option:
        """One of `options`, as the search decides. `name` is that of the decision in the trace."""
        if not options:
            raise _native.Error("a decision needs at least one option")
        name = name or f"sample{self._decisions}"
        if not name.isidentifier():
            raise ValueError(f"the name of a decision must be an identifier, not {name!r}")
        self._decisions += 1
        # Whole numbers stand for themselves, so that the trace shows them.
        whole = [option for option in options if isinstance(option, int) and 0 <= option < 2**31]
        numbers = list(map(int, whole) if len(whole) == len(options) else range(len(options)))
        return options[numbers.index(self._sketch.choose(f"own.{name}", numbers, numbers[0]))]

    def sample_perfect_tile(self, loop: Loop, n: int, max_innermost_factor: int = 16) -> list[int]:
        """`n` factors whose product is the loop's extent, outermost first, for `split`."""
        left = self.extent(loop)
        factors: list[int] = []
        for _ in range(n - 1):
            small = [factor for factor in range(1, math.isqrt(left) + 1) if left % factor == 0]
            divisors = sorted({*small, *(left // factor for factor in small)})
            allowed = [factor for factor in divisors if factors or factor <= max_innermost_factor]
            factors.insert(0, self.sample_categorical(allowed))
            left //= factors[0]
        return [left, *factors]

    def sample_compute_location(self, stage: Stage | str) -> Loop | None:
        """A loop of the stage's first reader, or None for the root, for `compute_at`."""
        readers = [reader for reader in self.stages if _name(stage) in reader.reads]
        return self.sample_categorical([None, *(self.get_loops(readers[0]) if readers else ())])

    def apply(self, trace: str) -> None:
        """Applies the steps of a trace's text, all or none. This reaches every primitive."""
        self._sketch.apply(trace)

    def _step(self, keyword: str, stage: Stage | str, *words: object) -> str:
        return self._sketch.apply(" ".join(map(str, (keyword, _name(stage), *words))))

    def _mark(self, keyword: str, loop: Loop) -> None:
        if not loop.is_trivial:
            self._step(keyword, loop.stage, loop.axis, loop.step)

    def split(self, loop: Loop, factors: Sequence[int | None]) -> list[Loop]:
        """Makes a loop for each factor, outermost first.

        The first factor is what the others leave, and may be None. They need not divide the extent.
        """
        inner = [factor for factor in factors[1:] if factor is not None and factor >= 1]
        if len(factors) < 2 or len(inner) != len(factors) - 1:
            raise _native.Error(f"split takes None and then positive factors, not {list(factors)}")
        if loop.is_trivial:
            return [loop] * len(factors)
        present = self.get_loops(loop.stage)
        steps = [loop.step * math.prod(inner[position:]) for position in range(len(factors))]
        loops = [
            Loop(loop.stage, loop.axis, step, step in steps[:position])
            for position, step in enumerate(steps)
        ]
        # A factor that covers the whole extent meets the step of the loop around this one.
        if loops[0].step > loop.step and loops[0] in present:
            loops[0] = Loop(loop.stage, loop.axis, steps[0], True)
        added = [new for new in loops if not new.is_trivial and new.step > loop.step]
        self.apply("\n".join(f"split {new.stage} {new.axis} {new.step}" for new in added))
        return loops

    def reorder(self, *loops: Loop) -> None:
        """Puts some loops of one stage in this order, in the places that they have together."""
        real = [loop for loop in loops if not loop.is_trivial]
        if not real:
            return
        present = self.get_loops(real[0].stage)
        if len(set(real)) != len(real) or not set(real) <= set(present):
            raise _native.Error(f"reorder takes distinct loops of one stage, not {real}")
        given = iter(real)
        order = [next(given) if loop in real else loop for loop in present]
        self._step("reorder", real[0].stage, *(f"{loop.axis} {loop.step}" for loop in order))

    def parallel(self, loop: Loop) -> None:
        """Makes jobs for the threads of an outermost spatial loop."""
        self._mark("parallel", loop)

    def vectorize(self, loop: Loop) -> None:
        """Makes the innermost loop one vector, of at most 64 lanes."""
        self._mark("vectorize", loop)

    def unroll(self, loop: Loop) -> None:
        """Unrolls a loop. Inside a reduction loop, its partial results stay in registers."""
        self._mark("unroll", loop)

    def peel(self, loop: Loop) -> None:
        """Cuts a loop where a condition on its axis changes, so that the pieces need no test."""
        self._mark("peel", loop)

    def compute_at(self, stage: Stage | str, loop: Loop | None) -> None:
        """Computes only what one trip of a reader's loop needs, inside it. None does nothing."""
        if loop is not None:
            self._step("compute_at", stage, loop.stage, loop.axis, loop.step)

    def compute_inline(self, stage: Stage | str) -> None:
        """Substitutes a stage into its readers."""
        self._step("inline", stage)

    def fuse(self, outer: Loop, inner: Loop) -> Loop:
        """Merges two neighbouring spatial axes of an unscheduled stage. Get its loops again."""
        if (inner.stage, inner.axis) != (outer.stage, outer.axis + 1):
            raise _native.Error(f"fuse takes an axis and the next, not {outer} and {inner}")
        self._step("fuse", outer.stage, outer.axis)
        return outer

    def permute(self, stage: Stage | str, order: Sequence[int]) -> None:
        """Reorders the spatial axes of an unscheduled stage, and so its elements in memory."""
        self._step("permute", stage, *order)

    def cache_read(self, stage: Stage | str, read: int, last: Loop) -> Stage:
        """Copies the stage's read of that number into a new stage, with the axis of `last` last."""
        return self.stage(self._step("cache_read", stage, read, last.axis))

    def cache_write(self, stage: Stage | str) -> Stage:
        """Computes an unscheduled stage into a new one, which is returned, and copies from that."""
        return self.stage(self._step("cache_write", stage))

    def rfactor(self, loop: Loop, factor: int) -> Stage:
        """Splits a reduction into a new stage of interleaved partial results, for a vector."""
        return self.stage(self._step("rfactor", loop.stage, loop.axis, factor))

    def rshare(self, loop: Loop, terms: int) -> Stage:
        """Cuts a reduction into a new stage of consecutive shares, for threads."""
        return self.stage(self._step("rshare", loop.stage, loop.axis, terms))

    def set_layout(
        self, stage: Stage | str, block: int, position: int = 0, padding: int = 0
    ) -> None:
        """Stores the last axis in blocks, which are counted at axis `position`."""
        self._step("layout", stage, block, position, padding)

    def prefetch(self, stage: Stage | str, operand: Stage | str, rows: int) -> None:
        """While `rows` results of a reduction read one block of an operand, fetches the next."""
        self._step("prefetch", stage, _name(operand), rows)
