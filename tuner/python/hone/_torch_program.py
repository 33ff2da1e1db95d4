"""Exports a captured graph to ONNX, and passes PyTorch's tensors to and from its sessions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hone._sources import TorchModel
from hone._torch_export import Refusal, cause_of, quiet_exporter, translate
from hone._torch_fused import without_fused_operators
from hone._torch_graph import CapturedGraph

RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout")
MOST_KNOWN_SHAPES = 4096


class AxisOrder:
    """The order of a tensor's axes in memory, so that one with channels last needs no copy."""

    def __init__(self, tensor: Tensor) -> None:
        axes = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
        is_turned = not tensor.is_contiguous() and tensor.permute(axes).is_contiguous()
        self.axes = axes if is_turned else list(range(tensor.ndim))
        self._inverse = [axes.index(axis) for axis in range(tensor.ndim)] if is_turned else None

    def stored(self, tensor: Tensor) -> Tensor:
        return tensor.permute(self.axes) if self._inverse else tensor

    def restored(self, tensor: Tensor) -> Tensor:
        return tensor.permute(self._inverse) if self._inverse else tensor


class _Number:
    """TorchDynamo passes a Python float as a tensor, and the graph takes its item."""

    def __init__(self, value: float) -> None:
        self.item = lambda: value


class _Lent:
    """Quicker than a tensor's own __dlpack__. numpy() would keep it from ever being resized."""

    def __init__(self, tensor: Tensor) -> None:
        self._capsule = torch.to_dlpack(tensor)

    def __dlpack__(self, **wishes: Any) -> Any:
        return self._capsule


class ExportedGraph:
    """One export of a graph, for arguments like those of one call. Raises a Refusal."""

    def __init__(
        self, graph: CapturedGraph, arguments: Sequence[Any], computed: Sequence[Tensor]
    ) -> None:
        self._graph = graph
        self._numbers = self._numbers_of(arguments)
        self._input_orders = [AxisOrder(arguments[position]) for position in graph.inputs]
        self._output_orders = [AxisOrder(tensor) for tensor in computed]
        self._known_shapes: set[tuple[torch.Size, ...]] = set()
        for tensor in (*(arguments[position] for position in graph.inputs), *computed):
            if tensor.dtype.is_complex or tensor.dtype == torch.bfloat16:
                raise Refusal(f"it takes or gives {tensor.dtype}")

        program = self._export(arguments)
        translation = translate(program)
        if any(name.startswith(RANDOM_OPERATORS) for name in translation.operators):
            raise Refusal("it draws random numbers, as a model does before .eval()")
        self._onnx = translation.graph
        positions = {f"weight{i}": position for i, position in enumerate(graph.weights)}
        self._weights = [positions.get(name, own) for name, own in translation.weights.items()]

        # Exporting may assume more of the sizes than TorchDynamo has.
        names = program.graph_signature.user_inputs
        fakes = [node.meta["val"] for node in program.graph.nodes if node.name in names]
        self._shapes: Any = None
        if any(graph.open_axes.values()):
            self._shapes = fakes[0].fake_mode.shape_env
            guards = self._shapes.produce_guards_expression(fakes, ignore_static=False)
            self._guards = guards or "True"

    def _numbers_of(self, arguments: Sequence[Any]) -> list[Any]:
        numbers = (arguments[position] for position in self._graph.numbers)
        return [x.item() if isinstance(x, Tensor) else x for x in numbers]

    def _export(self, arguments: Sequence[Any]) -> Any:
        graph, computation = self._graph, without_fused_operators(self._graph.computation)

        def forward(*inputs: Tensor) -> tuple[Tensor, ...]:
            values: dict[int, Any] = dict(zip(graph.weights, module.buffers(), strict=True))
            for position, order, x in zip(graph.inputs, self._input_orders, inputs, strict=True):
                values[position] = order.restored(x)
            for position, (source, axis) in graph.sizes.items():
                values[position] = values[source].shape[axis]
            for position, number in zip(graph.numbers, self._numbers, strict=True):
                is_wrapped = isinstance(arguments[position], Tensor)
                values[position] = _Number(number) if is_wrapped else number
            computed = computation(*(values[i] for i in range(len(values))))
            return tuple(map(AxisOrder.stored, self._output_orders, computed))

        module = torch.nn.Module()
        module.forward = forward
        for i, position in enumerate(graph.weights):
            module.register_buffer(f"weight{i}", arguments[position].detach())
        open_axes = tuple(
            {order.axes.index(axis): torch.export.Dim.AUTO for axis in graph.open_axes[position]}
            for position, order in zip(graph.inputs, self._input_orders, strict=True)
        )
        examples = tuple(x.detach().clone() for x in self.inputs_of(arguments))
        try:
            with quiet_exporter():
                return torch.export.export(
                    module, examples, dynamic_shapes=(open_axes,) if examples else None
                )
        except Exception as error:
            raise Refusal(f"PyTorch cannot export it: {cause_of(error)}") from None

    def inputs_of(self, arguments: Sequence[Any]) -> list[Tensor]:
        return [
            order.stored(arguments[position]).contiguous()
            for position, order in zip(self._graph.inputs, self._input_orders, strict=True)
        ]

    def takes(self, arguments: Sequence[Any]) -> bool:
        if self._numbers and self._numbers_of(arguments) != self._numbers:
            return False
        if self._shapes is None:
            return True
        shapes = tuple(arguments[position].shape for position in self._graph.inputs)
        if shapes in self._known_shapes:
            return True
        stand_ins = [
            torch.empty([shape[axis] for axis in order.axes], device="meta")
            for shape, order in zip(shapes, self._input_orders, strict=True)
        ]
        holds = bool(self._shapes.evaluate_guards_expression(self._guards, stand_ins))
        if holds and len(self._known_shapes) < MOST_KNOWN_SHAPES:
            self._known_shapes.add(shapes)
        return holds

    def model_with(self, arguments: Sequence[Any]) -> TorchModel:
        weights = [arguments[x] if isinstance(x, int) else x for x in self._weights]
        return TorchModel(self._onnx, weights)

    def arrays_of(self, arguments: Sequence[Any]) -> list[NDArray[Any]]:
        return [np.from_dlpack(_Lent(x)) for x in self.inputs_of(arguments)]

    def tensors_of(self, outputs: Sequence[NDArray[Any]]) -> list[Tensor]:
        return [
            order.restored(torch.from_numpy(array))
            for order, array in zip(self._output_orders, outputs, strict=True)
        ]
