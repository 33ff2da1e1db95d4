"""A graph that TorchDynamo has captured: what its arguments are, and how its results arise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from hone._torch_export import Refusal


def value_of(node: Node) -> Any:
    return node.meta.get("example_value")


def formula_of(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


@dataclass(frozen=True)
class View:
    """A result that shares the memory of another, or of an argument. Its numbers are formulas."""

    base: int
    """Counted through the arguments, and on through the computed tensors."""
    shape: list[Any]
    strides: list[Any]
    offset: Any


@dataclass(frozen=True)
class Size:
    formula: Any


class CapturedGraph:
    """Raises a Refusal for a graph that must stay in PyTorch."""

    def __init__(self, module: GraphModule, examples: Sequence[Any]) -> None:
        self.inputs: list[int] = []
        self.weights: list[int] = []
        self.numbers: list[int] = []
        """With the next two, these are positions among the arguments. Numbers are compiled in."""
        self.sizes: dict[int, tuple[int, int]] = {}
        """The input and the axis that each is the size of."""
        self.open_axes: dict[int, list[int]] = {}
        self._symbols: dict[Any, tuple[int, int | None]] = {}
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._sort_arguments(examples)

        self._computed: list[Node] = []
        self._results = self._plan_results(module)
        graph, copies = torch.fx.Graph(), dict[Node, Node]()
        graph.graph_copy(module.graph, copies)
        graph.output(tuple(copies[node] for node in self._computed))
        self.computation = GraphModule(module, graph)
        """Takes the same arguments, and gives tensors that share no memory."""
        self.computes_anything = bool(self._computed)

    def _sort_arguments(self, examples: Sequence[Any]) -> None:
        for position, (node, example) in enumerate(zip(self._placeholders, examples, strict=True)):
            if isinstance(example, torch.SymInt):
                continue
            if type(example) not in (Tensor, torch.nn.Parameter) or not example.is_cpu:
                raise Refusal(f"{node.name} is no plain tensor on the CPU")
            if example.layout != torch.strided or example.is_nested or example.is_neg():
                raise Refusal(f"{node.name} does not hold its values plainly")
            shape = [formula_of(size) for size in value_of(node).shape]
            axes = [axis for axis, size in enumerate(shape) if getattr(size, "free_symbols", None)]
            is_held = isinstance(example, torch.nn.Parameter) or node.meta.get(
                "tensor_dict", {}
            ).get("_dynamo_static_input_type")
            if node.meta["grapharg"].pass_arg_as_tensor:
                self.numbers.append(position)
            elif is_held and not axes:
                self.weights.append(position)
            else:
                self.inputs.append(position)
                self.open_axes[position] = axes
                self._symbols.update({shape[axis]: (position, axis) for axis in axes})
        for position, node in enumerate(self._placeholders):
            if isinstance(size := value_of(node), torch.SymInt):
                source, axis = self._symbols.setdefault(formula_of(size), (position, None))
                if axis is None:
                    self.numbers.append(position)
                else:
                    self.sizes[position] = source, axis

    def _plan_results(self, module: GraphModule) -> list[int | View | Size]:
        def storage_of(node: Node) -> Any:
            return value_of(node).untyped_storage()

        (outputs,) = module.graph.output_node().args
        # Those within a vmap have no memory of their own.
        tensors = [
            node
            for node in module.graph.nodes
            if isinstance(value_of(node), Tensor) and torch._C._has_storage(value_of(node))
        ]
        if any(value_of(node).requires_grad for node in outputs if node in tensors):
            raise Refusal("it needs gradients; call it under torch.no_grad()")
        owners = {storage_of(node): node for node in reversed(tensors)}
        returned = [storage_of(node) for node in outputs if node in tensors]
        results: list[int | View | Size] = []
        for node in outputs:
            if isinstance(value := value_of(node), torch.SymInt):
                results.append(Size(self._known(value)))
            elif node not in tensors:
                raise Refusal(f"its result {node.name} is neither a plain tensor nor a size")
            elif (owner := owners[storage_of(node)]).op == "placeholder" or returned.count(
                storage_of(node)
            ) > 1:
                results.append(self._view_of(owner, value))
            else:
                results.append(self._place_of(node))
        return results

    def _place_of(self, node: Node) -> int:
        if node.op == "placeholder":
            return list(self._placeholders).index(node)
        if node not in self._computed:
            self._computed.append(node)
        return len(self._placeholders) + self._computed.index(node)

    def _view_of(self, owner: Node, view: Tensor) -> View | int:
        base = value_of(owner)
        if view is base:
            return self._place_of(owner)
        is_whole = statically_known_true(
            base.numel() * base.itemsize == base.untyped_storage().nbytes()
        )
        if base.dtype != view.dtype or not (is_whole or owner.op == "placeholder"):
            raise Refusal(f"its results share the memory of {owner.name}")
        return View(
            self._place_of(owner),
            [self._known(size) for size in view.shape],
            [self._known(stride) for stride in view.stride()],
            self._known(view.storage_offset() - base.storage_offset()),
        )

    def _known(self, size: Any) -> Any:
        formula = formula_of(size)
        if not getattr(formula, "free_symbols", set()) <= self._symbols.keys():
            raise Refusal("it gives a size or a view that depends on data")
        return formula

    def results_from(self, arguments: Sequence[Any], computed: Sequence[Tensor]) -> tuple[Any, ...]:
        values = (*arguments, *computed)

        def number(formula: Any) -> int:
            if isinstance(formula, int):
                return formula
            known = {
                symbol: arguments[position] if axis is None else arguments[position].shape[axis]
                for symbol, (position, axis) in self._symbols.items()
            }
            return int(formula.xreplace(known))

        def result_of(plan: int | View | Size) -> Any:
            if isinstance(plan, int):
                return values[plan]
            if isinstance(plan, Size):
                return number(plan.formula)
            base = values[plan.base]
            return base.as_strided(
                [*map(number, plan.shape)],
                [*map(number, plan.strides)],
                base.storage_offset() + number(plan.offset),
            )

        return tuple(map(result_of, self._results))
