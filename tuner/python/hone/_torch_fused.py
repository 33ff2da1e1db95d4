"""The fused operators of torch.nn's transformers, which its ONNX exporter lacks, in plain ones.

Their parameters are PyTorch's, in its order.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

PADDING_MASK = 1
"""The type of a mask that has a row for each sequence. The others broadcast as they are."""


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(2, (heads, width // heads)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True
        )
    )
    scores = q @ k.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        mask = mask[:, None, None] if mask_type == PADDING_MASK else mask
        scores = scores.masked_fill(mask.bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, (weights.mean(1) if average_weights else weights) if need_weights else None


def _encoder_layer(x: Tensor, width: int, *parameters: Any) -> Tensor:
    of_attention, (uses_gelu, normalizes_first, epsilon) = parameters[:5], parameters[5:8]
    first_norm, second_norm, widening, narrowing = (parameters[i : i + 2] for i in range(8, 16, 2))
    mask, mask_type = parameters[16:]

    def attend(x: Tensor) -> Tensor:
        rest = (*of_attention, mask, False, False, mask_type)
        return _attention(x, x, x, width, *rest)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *widening)), *narrowing)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if normalizes_first:
            x = x + block(functional.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), *norm, epsilon)
    return x


PLAIN_FORMS = {
    torch._native_multi_head_attention: _attention,
    torch._transformer_encoder_layer_fwd: _encoder_layer,
}


def without_fused_operators(module: torch.fx.GraphModule) -> Any:
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    for node in graph.nodes:
        node.target = PLAIN_FORMS.get(node.target, node.target)
    return torch.fx.GraphModule(module, graph)
