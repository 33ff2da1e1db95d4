"""The operators of ONNX Runtime's own domain, against that runtime."""

import numpy as np
import pytest
from conftest import assert_close, floats, reference, run_package, stored_bytes
from conftest import hone as command
from onnx import TensorProto, helper
from text_models import assert_follows, ints, model_of, one_node

RANDOM = np.random.default_rng(0)
X, SKIP, GAIN, SHIFT = floats(2, 5, 32), floats(2, 5, 32, seed=1), floats(32), floats(32, seed=1)
QKV, QKV_BIAS = floats(32, 96) / 4, floats(96)
COSINES, SINES = np.cos(floats(20, 8)), np.sin(floats(20, 8))
MASK = np.int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
IDS = np.int32(RANDOM.integers(0, 9, (2, 5)))
TABLES = [floats(9, 32), floats(7, 32), floats(2, 32), GAIN, SHIFT]


def some_bytes(*shape, dtype=np.uint8, most=256):
    return RANDOM.integers(0, most, shape).astype(dtype)


def case(operator, *inputs, **options):
    domain = "" if operator.startswith("Simplified") else "com.microsoft."
    return pytest.param(domain + operator, list(inputs), options, id=operator)


IMAGE, FILTERS = floats(1, 3, 7, 7), floats(8, 3, 3, 3)
WEIGHT_BYTES, SCALE = some_bytes(32, 96, dtype=np.int8, most=60) - np.int8(30), np.float32(0.02)
CASES = [
    case("FusedConv", IMAGE, FILTERS, floats(8), activation="Clip", activation_params=[0.0, 2.0]),
    case("FusedConv", IMAGE, FILTERS, None, floats(1, 8, 5, 5), activation="Relu"),
    case("FusedConv", IMAGE, FILTERS, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    case("FusedGemm", X[0], QKV, QKV_BIAS, activation="LeakyRelu", activation_alpha=0.2),
    case("FusedMatMul", X, SKIP, fed=2, transB=1, alpha=0.5),
    case("FusedMatMul", floats(3, 2, 4), floats(2, 3, 5), fed=2, transA=1, transBatchA=1),
    case("Gelu", X),
    case("BiasGelu", X, SHIFT),
    case("FastGelu", X, SHIFT),
    case("QuickGelu", X, alpha=1.0),
    case("SimplifiedLayerNormalization", X, GAIN),
    case("SkipLayerNormalization", X, SKIP, GAIN, SHIFT, GAIN, outputs=["y", "", "", "sum"]),
    case("SkipSimplifiedLayerNormalization", X, SKIP, GAIN, outputs=["y", "", "", "sum"]),
    case("EmbedLayerNormalization", IDS, IDS % 2, *TABLES, MASK, outputs=3),
    case(
        "EmbedLayerNormalization",
        IDS,
        None,
        *TABLES[:2],
        None,
        GAIN,
        SHIFT,
        MASK,
        IDS % 7,
        outputs=2,
    ),
    case("Attention", X, QKV, QKV_BIAS, MASK, num_heads=4),
    case("Attention", X, QKV, QKV_BIAS, np.int32([3, 5]), num_heads=2, scale=0.1),
    case("Attention", X, QKV, QKV_BIAS, np.int32([3, 5, 1, 0]), num_heads=2),
    case(
        "Attention",
        X,
        QKV,
        QKV_BIAS,
        None,
        None,
        floats(2, 4, 5, 5),
        num_heads=4,
        qkv_hidden_sizes=[24, 24, 48],
    ),
    case(
        "Attention",
        X,
        QKV,
        QKV_BIAS,
        None,
        floats(2, 2, 4, 3, 8),
        outputs=2,
        num_heads=4,
        unidirectional=1,
    ),
    case(
        "QAttention",
        some_bytes(2, 5, 32),
        WEIGHT_BYTES,
        QKV_BIAS,
        SCALE,
        SCALE,
        MASK,
        np.uint8(128),
        num_heads=4,
    ),
    case(
        "MultiHeadAttention", X, SKIP, floats(2, 5, 32, seed=2), QKV_BIAS, MASK, fed=3, num_heads=4
    ),
    case(
        "MultiHeadAttention", X, floats(2, 4, 7, 8), floats(2, 4, 7, 8, seed=1), fed=3, num_heads=4
    ),
    case(
        "MultiHeadAttention",
        X,
        SKIP,
        X,
        None,
        None,
        None,
        floats(2, 4, 3, 8),
        floats(2, 4, 3, 8, seed=1),
        outputs=3,
        num_heads=4,
        unidirectional=1,
    ),
    case("RotaryEmbedding", X, ints(3), COSINES, SINES, fed=2),
    case(
        "RotaryEmbedding",
        X,
        IDS.astype(np.int64),
        COSINES[:, :4],
        SINES[:, :4],
        fed=2,
        interleaved=1,
        num_heads=2,
        rotary_embedding_dim=8,
    ),
    case("DynamicQuantizeMatMul", X, WEIGHT_BYTES, np.abs(QKV_BIAS), None, QKV_BIAS),
    case(
        "MatMulIntegerToFloat",
        some_bytes(5, 32),
        WEIGHT_BYTES,
        SCALE,
        np.abs(QKV_BIAS),
        np.uint8(7),
        None,
        QKV_BIAS,
    ),
    case("NhwcMaxPool", some_bytes(1, 6, 6, 4), kernel_shape=[2, 3], strides=[2, 1]),
]


@pytest.mark.sweep
@pytest.mark.parametrize(("operator", "inputs", "options"), CASES)
def test_fused_operators(operator, inputs, options):
    assert_follows(*one_node(operator, inputs, **options))


def few_bits(depth, columns, bits=4, block=32, zeros=False, level=0, rows="n"):
    blocks = -(-depth // block)
    constants = {
        "w": some_bytes(columns, blocks, block * bits // 8),
        "scales": floats(columns * blocks),
    }
    if zeros:
        constants["zeros"] = some_bytes(columns * -(-blocks * bits // 8))
    text = f"""g (float[2, {rows}, {depth}] x) => (y) {{
      p = com.microsoft.MatMulNBits<K = {depth}, N = {columns}, bits = {bits}, block_size = {block},
                                    accuracy_level = {level}>(x, {", ".join(constants)})
      y = Relu(p)
    }}"""
    return model_of(text, **constants)


@pytest.mark.sweep
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(
    ("depth", "columns", "bits", "block"),
    [(128, 48, 4, 32), (100, 37, 4, 16), (300, 16, 4, 128), (64, 1, 4, 32), (96, 24, 8, 32)],
)
def test_products_of_few_bits(depth, columns, bits, block, zeros, level):
    runs = [{"x": floats(2, rows, depth)} for rows in (1, 7, 30)]
    model = few_bits(depth, columns, bits, block, zeros, level)
    assert_follows(model, *runs, dims={"n": (1, 30)}, tolerance=2e-2 if level else 1e-5)


@pytest.mark.sweep
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    "target", ["llvm", "llvm -mcpu=x86-64-v2", pytest.param("c", marks=pytest.mark.slow)]
)
def test_four_bits_stay_four_bits_and_tune(level, target):
    # The winner pads the columns to whole tiles of up to 128, which is little beside 2,048.
    model, feeds = few_bits(256, 2048, level=level, rows=5), {"x": floats(2, 5, 256)}
    command("tune", model, "--target", target, "--trials", 10, "-o", "t.db")
    command("compile", model, "--target", target, "--tuning-records", "t.db", "--require-tuned")
    assert_close(run_package("module.tar", feeds), reference(model, feeds), 1e-3)
    assert stored_bytes() < 0.7 * 256 * 2048


def nibbles(name, kind, *shape):
    values = RANDOM.integers(0, 16, shape) - (8 if kind == TensorProto.INT4 else 0)
    return helper.make_tensor(name, kind, shape, values.ravel().tolist())


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize(
    ("axis", "use"),
    [(0, "MatMul(x, real)"), (1, "Gemm<transB = 1>(x, real)"), (1, "Gather(real, ids)")],
)
def test_dequantized_blocks_stay_four_bits(kind, axis, use):
    text = f"""g (float[3, 256] x, int64[2, 2] ids) => (y) {{
      real = DequantizeLinear<axis = {axis}, block_size = 64>(w, scales, zeros)
      y = {use}
    }}"""
    blocks = (4, 256) if axis == 0 else (256, 4)
    constants = {"w": nibbles("w", kind, 256, 256), "zeros": nibbles("zeros", kind, *blocks)}
    model = model_of(text, 21, scales=floats(*blocks), **constants)
    feeds = {"x": floats(3, 256), "ids": ints([0, 255], [-2, 17])}
    command("compile", model)
    assert_close(run_package("module.tar", feeds), reference(model, feeds, optimize=False))
    assert stored_bytes() < 0.7 * 256 * 256


@pytest.mark.parametrize("table", [some_bytes(200, 48), nibbles("w", TensorProto.INT4, 200, 96)])
def test_a_table_of_four_bits_is_looked_up(table):
    text = """g (int64[3] ids) => (y) {
      y = com.microsoft.GatherBlockQuantized<block_size = 32>(w, ids, scales)
    }"""
    model, feeds = model_of(text, 21, w=table, scales=floats(200, 3)), {"ids": ints(7, -1, 0)}
    command("compile", model)
    assert_close(run_package("module.tar", feeds), reference(model, feeds))
    assert stored_bytes() < 0.7 * 200 * 96
