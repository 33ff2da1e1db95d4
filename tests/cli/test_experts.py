"""ONNX Runtime's mixtures of experts and its bitsandbytes product, against that runtime."""

import hone as api
import numpy as np
import onnx
import pytest
from conftest import assert_close, assert_matches_reference, floats, hone, reference, save_model
from onnx.helper import make_node, make_opsetid

EXPERTS, HIDDEN, INNER = 5, 64, 96


def save(kind, inputs, constants, operands, **attributes):
    node = make_node(kind, [*inputs, *operands], ["y"], domain="com.microsoft", **attributes)
    model = onnx.load(save_model("m.onnx", [node], inputs, constants))
    model.opset_import.append(make_opsetid("com.microsoft", 1))
    onnx.save(model, "m.onnx")
    return "m.onnx"


def tokens(number=3):
    return {"x": floats(number, HIDDEN), "router": floats(number, EXPERTS)}


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def float_experts(inputs, is_gated=True, **attributes):
    wide = INNER * (2 if is_gated else 1)
    constants = {
        "up": floats(EXPERTS, wide, HIDDEN) / 8,
        "up_bias": floats(EXPERTS, wide),
        "down": floats(EXPERTS, HIDDEN, INNER) / 8,
        "down_bias": floats(EXPERTS, HIDDEN),
    }
    if is_gated:
        attributes = {"activation_type": "swiglu", "swiglu_fusion": 1} | attributes
    return save("MoE", inputs, constants, constants, **attributes), constants


@pytest.mark.parametrize(
    "attributes",
    [
        {"k": 2, "normalize_routing_weights": 1},
        {"k": 3, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7},
        *({"is_gated": False, "activation_type": x} for x in ("relu", "gelu", "silu", "identity")),
    ],
)
def test_float_experts(attributes):
    assert_matches_reference(float_experts(tokens(), **attributes)[0], tokens())


def test_equal_experts_are_chosen_as_in_onnx_runtime():
    inputs = tokens() | {"router": np.zeros((3, EXPERTS), np.float32)}
    assert_matches_reference(float_experts(inputs, k=2)[0], inputs)


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "normalizes"),
    [(4, 0, False, 1), (8, 0, False, 0), (4, 32, False, 0), (4, 32, True, 1), (8, 32, True, 1)],
)
def test_quantized_experts(bits, block, has_zeros, normalizes):
    constants = {}
    for name, columns, depth in (("up", 2 * INNER, HIDDEN), ("down", HIDDEN, INNER)):
        blocks = [depth // block] if block else []
        constants[name] = random_bytes(EXPERTS, columns, depth * bits // 8)
        constants[f"{name}_scales"] = (2 + floats(EXPERTS, columns, *blocks) / 3) / 2 ** (bits + 2)
        constants[f"{name}_bias"] = floats(EXPERTS, columns)
        if has_zeros:
            constants[f"{name}_zeros"] = random_bytes(EXPERTS, columns, -(-blocks[0] * bits // 8))
    operands = [name for name in constants if "zeros" not in name]
    operands += ["", "", "", "up_zeros", "down_zeros"] if has_zeros else []
    attributes = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}
    attributes |= {"expert_weight_bits": bits, "normalize_routing_weights": normalizes}
    attributes |= {"block_size": block} if block else {}
    hone("compile", save("QMoE", tokens(), constants, operands, **attributes))
    got = api.load_module("module.tar").run(tokens())
    # For bytes with zero points, ONNX Runtime rounds the tokens too.
    assert_close(got, reference("m.onnx", tokens()), 3e-2 if bits == 8 and has_zeros else 1e-4)
    if bits == 8 and has_zeros:
        for name in ("up", "down"):
            zeros, scales = (
                constants.pop(f"{name}_{x}").repeat(block, 2) for x in ("zeros", "scales")
            )
            constants[name] = (constants[name].astype(np.float32) - zeros) * scales
        del attributes["expert_weight_bits"], attributes["block_size"]
        exact = save("MoE", tokens(), constants, constants, **attributes)
        assert_close(got, reference(exact, tokens()))


def test_a_token_reads_only_its_experts_whatever_the_number_of_tokens():
    """A NaN in an expert would reach any result that the expert had a part in."""
    shapes = {"x": ["n", HIDDEN], "router": ["n", EXPERTS]}
    path, constants = float_experts(shapes, k=2)
    model = onnx.load(path)
    constants["up"][0] = np.nan
    model.graph.initializer[0].raw_data = constants["up"].tobytes()
    onnx.save(model, "spoiled.onnx")
    hone("compile", "spoiled.onnx", "--dim", "n=1..20")
    module = api.load_module("module.tar")
    for number in (1, 20):
        inputs = tokens(number)
        inputs["router"][:, 0] = -9
        assert_close(module.run(inputs), reference(path, inputs))


@pytest.mark.parametrize(("kind", "depth", "block"), [(0, 64, 16), (1, 64, 64), (1, 37, 32)])
def test_bitsandbytes_weights(kind, depth, block):
    inputs, weights = {"x": floats(2, 3, depth)}, 7 * depth
    constants = {"w": random_bytes(-(-weights // 2)), "scales": floats(-(-weights // block))}
    sizes = {"K": depth, "N": 7, "block_size": block, "quant_type": kind}
    assert_matches_reference(save("MatMulBnb4", inputs, constants, constants, **sizes), inputs)
