"""torch.compile(backend="hone"), against eager PyTorch."""

import copy
import gc
import mmap
import os
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import hone
import numpy as np
import pytest
import torch
from hone import _mapped_pages
from torch import nn


def compiled(function, **arguments):
    return torch.compile(function, backend="hone", **arguments)


def assert_same(fast, function, *arguments):
    torch.testing.assert_close(fast(*arguments), function(*arguments), rtol=1e-3, atol=1e-4)


def lines_of(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "hone"]


def small_cnn():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Conv2d(8, 4, 3, stride=2)
    layers[1].running_mean.normal_()
    return nn.Sequential(*layers).eval()


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(50, 32), nn.LayerNorm(32)
        self.project, self.dropout = nn.Linear(32, 96), nn.Dropout()

    def forward(self, ids):
        x = self.dropout(self.norm(self.table(ids)))
        q, k, v = self.project(x).unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        return x + nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


@pytest.mark.parametrize("dynamic", [None, True])
def test_symbolic_sizes_become_ranges(dynamic, runs, caplog):
    network = Encoder().eval()
    fast = compiled(network, dynamic=dynamic, fullgraph=True)
    shapes = [(2, 9), (3, 30), (2, 17), (5, 100), (4, 4)]
    for shape in shapes:
        assert_same(fast, network, torch.randint(50, shape))
    assert len(runs) == len(shapes) and not lines_of(caplog)


@pytest.mark.parametrize("first", [False, True])
def test_the_fused_transformer_of_torch_nn_compiles(first, runs, caplog):
    activation = "gelu" if first else "relu"
    layer = nn.TransformerEncoderLayer(16, 2, 24, 0, activation, 1e-3, True, first).eval()
    for parameter in layer.parameters():
        parameter += torch.randn_like(parameter) / 4

    def function(x, padding, causal):
        y = layer(layer(x, src_key_padding_mask=padding), causal, padding)
        return layer.self_attn(y, y, y, attn_mask=causal, average_attn_weights=first)

    padding, causal = torch.arange(5) >= torch.tensor([[3], [5]]), torch.ones(5, 5).triu(1).bool()
    fast = compiled(function)
    for _ in range(2):
        assert_same(fast, function, torch.randn(2, 5, 16), padding, causal)
    assert len(runs) == 2 and not lines_of(caplog)


def test_a_vmap_compiles(runs):
    function = torch.vmap(lambda row: row.softmax(0) * row.sum())
    fast = compiled(function)
    for _ in range(2):
        assert_same(fast, function, torch.randn(3, 8))
    assert len(runs) == 2


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_tensors_pass_without_copies(layout, runs):
    network = small_cnn().to(memory_format=layout)
    fast, x = compiled(network), torch.randn(2, 3, 16, 20).to(memory_format=layout)
    fast(x)
    got, wanted = fast(x), network(x)
    torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-4, check_stride=True)
    feed, (output,) = runs[-1]
    assert [array.ctypes.data for array in feed.values()] == [x.data_ptr()]
    assert output.ctypes.data == got.data_ptr()
    x.resize_(10_000)


def test_results_share_memory_as_in_pytorch(runs):
    linear = nn.Linear(16, 16)

    def function(x):
        y = linear(x)
        return y[:, 1], *y.chunk(2, dim=1), x[1:].t(), x.shape[0] * 2

    fast = compiled(function, dynamic=True)
    for rows in (3, 5, 9):
        x = torch.randn(rows + 1, 16)[1:]
        assert_same(fast, function, x)
    column, left, _, turned, _ = fast(x)
    left.zero_()
    turned.fill_(7)
    assert not column.any() and x[1:].eq(7).all() and len(runs) == 4


def test_python_numbers_may_change(runs):
    linear = nn.Linear(8, 8)

    def function(x, scale, rows):
        return linear(x)[:rows].relu() * scale

    fast = compiled(function, dynamic=True)
    for scale, rows in [(0.5, 2), (0.5, 3), (3.0, 3), (0.5, 2)]:
        assert_same(fast, function, torch.randn(6, 8), scale, rows)
    assert len(runs) == 4


def test_a_size_that_only_the_export_assumes_is_checked(runs):
    @torch.compiler.allow_in_graph
    def branch(x):
        return x.exp() if torch.compiler.is_exporting() and x.shape[0] > 4 else x.exp().clone()

    fast = compiled(lambda x: branch(x) + 1, dynamic=True)
    for rows in (9, 3, 12):
        assert_same(fast, lambda x: x.exp() + 1, torch.randn(rows, 2))
    assert len(runs) == 3


CHANGES = {
    "load_state_dict": lambda m: m.load_state_dict(nn.Linear(1024, 1024).state_dict()),
    "in place": lambda m: m.weight[700, 700].add_(9),
    "through data": lambda m: m.weight.data[700, 700].add_(9),
    "through numpy": lambda m: m.weight.detach().numpy().__setitem__((700, 700), 9),
    "other data": lambda m: setattr(m.weight, "data", m.weight.data * 2),
    "turned data": lambda m: setattr(m.weight, "data", m.weight.data.t()),
    "other parameter": lambda m: setattr(m, "bias", nn.Parameter(m.bias + 1)),
}


def test_changed_weights_are_noticed(runs):
    network, x = nn.Linear(1024, 1024), torch.randn(2, 1024)
    fast = compiled(network)
    fast(x)
    for name, change in CHANGES.items():
        network.weight = nn.Parameter(network.weight.clone(memory_format=torch.contiguous_format))
        runs.clear()
        for _ in range(20):
            fast(x)
        assert runs, f"hone has not taken over before {name}"
        change(network)
        torch.testing.assert_close(fast(x), network(x), rtol=1e-3, atol=1e-4, msg=name)


def mapped(weight):
    weight.numpy().tofile("weight.bin")
    tensor = torch.from_file("weight.bin", shared=False, size=weight.numel()).view_as(weight)
    return tensor, tensor.data


def mapped_and_shared_with_a_writer(weight):
    tensor, _ = mapped(weight)
    return tensor, np.memmap("weight.bin", np.float32, "r+", shape=tuple(weight.shape))


def mapped_and_deleted(weight):
    tensor, alias = mapped_and_shared_with_a_writer(weight)
    os.remove("weight.bin")
    return tensor, alias


def of_numpy(weight):
    array = weight.numpy().copy()
    return torch.from_numpy(array), array


def shared(weight):
    return weight.share_memory_(), weight.numpy()


def lent(weight):
    return weight, weight.numpy()


@pytest.fixture
def age_files(monkeypatch):
    monkeypatch.setattr(_mapped_pages, "TICK_NS", 10**8)
    return lambda: time.sleep(0.1)


@pytest.mark.parametrize(
    "placed", [mapped, mapped_and_shared_with_a_writer, mapped_and_deleted, of_numpy, shared, lent]
)
def test_a_write_that_pytorch_cannot_see_is_noticed_at_once(placed, runs, age_files):
    network, x = nn.Linear(1024, 1024), torch.randn(2, 1024)
    network.weight.data, alias = placed(network.weight.detach())
    fast = compiled(network)
    # The second write finds its page written already.
    for value in (9, -9):
        runs.clear()
        age_files()
        for _ in range(3):
            fast(x)
        assert len(runs) == 3
        alias[700, 700] = value
        assert_same(fast, network, x)


@pytest.mark.parametrize("is_old", [False, True])
def test_weights_follow_their_file_when_it_is_saved_over(is_old, age_files):
    network, x = nn.Linear(512, 512), torch.randn(2, 512)
    network.weight.data, _ = mapped(network.weight.detach())
    fast = compiled(network)
    before = fast(x)
    if is_old:
        age_files()
        fast(x)
    (network.weight.detach() * 2).numpy().tofile("weight.bin")
    if is_old:
        age_files()
    assert not torch.allclose(network(x), before)
    assert_same(fast, network, x)


def test_a_call_reads_only_the_weights_that_could_have_changed_unseen(monkeypatch, age_files):
    network, x = nn.Sequential(*(nn.Linear(512, 512) for _ in range(3))), torch.randn(2, 512)
    network[0].weight.data, alias = mapped(network[0].weight.detach())
    alias[300, 300] = 9
    network[1].weight.detach().numpy()
    age_files()
    fast = compiled(network)
    for _ in range(2):
        fast(x)
        gc.collect()
    read, hash_memory = [], hone._native.hash_memory
    fast(x)
    monkeypatch.setattr(hone._native, "hash_memory", lambda s: read.extend(s) or hash_memory(s))
    assert_same(fast, network, x)
    assert [size for _, size in read] == [mmap.PAGESIZE]


def test_a_nan_gives_what_it_gives_in_pytorch(runs):
    def function(x):
        pooled = nn.functional.max_pool2d(x, 2, return_indices=True)
        whole = x.max(), x.argmin(), x[0].min(), nn.functional.max_pool2d(x.relu(), 3, 2, 1)
        along = *x.max(1), *x.min(2, True), x.amax((1, 2)), x.clamp(0, 1).amin(0)
        rows = torch.zeros(6, 8, dtype=torch.long)
        return *pooled, *whole, *along, x[0].scatter_reduce(0, rows, x[1], "amin"), x.sign()

    fast, x = compiled(function), torch.randn(2, 6, 8)
    fast(x)
    x[1, 2, 3], x[1, 0, 3] = torch.nan, torch.inf
    torch.testing.assert_close(fast(x), function(x), equal_nan=True)
    assert len(runs) == 2


def test_weights_that_keep_changing_run_in_pytorch(runs):
    network, x = nn.Linear(8, 8), torch.randn(2, 8)
    fast = compiled(network)
    for _ in range(10):
        assert_same(fast, network, x)
        network.bias += 1
    assert len(runs) == 2


def test_layers_that_share_a_graph_keep_their_own_weights(runs):
    layers, x = [Encoder().eval() for _ in range(3)], torch.randint(50, (2, 5))
    for layer in layers * 2:
        assert_same(compiled(layer), layer, x)
    assert len(runs) == 6


def test_watched_weights_can_be_copied_saved_and_freed():
    network, x = nn.Linear(8, 8), torch.randn(2, 8)
    fast = compiled(network)
    fast(x)
    torch.save(network.state_dict(), "weights.pt")
    twin = copy.deepcopy(network)
    twin.bias += 1
    assert_same(fast, network, x)
    bias = weakref.ref(network.bias.untyped_storage())
    network.bias = twin.bias
    assert_same(fast, twin, x)
    gc.collect()
    assert bias() is None


def test_inference_mode(runs):
    with torch.inference_mode():
        network, x = nn.Linear(8, 8), torch.randn(2, 8)
        fast = compiled(network)
        fast(x)
        network.bias += 1
        assert_same(fast, network, x)
    assert len(runs) == 2


def test_threads_share_a_compiled_model(runs):
    network, inputs = small_cnn(), torch.randn(24, 1, 3, 16, 16)
    fast = torch.no_grad()(compiled(network))
    fast(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        got = torch.cat(list(pool.map(fast, inputs)))
    torch.testing.assert_close(got, network(inputs[:, 0]), rtol=1e-3, atol=1e-4)
    assert len(runs) == 25


def test_gradients_stay_in_pytorch(runs, caplog):
    network = nn.Linear(8, 8)
    fast = compiled(network)
    with torch.enable_grad():
        for _ in range(2):
            fast(torch.randn(4, 8)).sum().backward()
    torch.testing.assert_close(network.bias.grad, torch.full((8,), 8.0))
    (line,) = lines_of(caplog)
    assert "needs gradients" in line and not runs


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.add_(1) * 2, "in place"),
        (lambda x: x + torch.rand_like(x), "random"),
        (lambda x: nn.functional.dropout(x), "random"),
        (lambda x: torch.linalg.qr(x).R, "cannot export"),
        (lambda x: x.bfloat16() * 2, "bfloat16"),
        (lambda x: x.t().contiguous().t().as_strided((4,), (1,)) + 1, "other values"),
    ],
)
def test_what_cannot_be_exported_runs_in_pytorch_with_one_line(function, cause, caplog):
    results = []
    for runner in (compiled(function), function):
        torch.manual_seed(1)
        x = torch.randn(4, 4)
        results.append([runner(x) for _ in range(3)] + [x])
    torch.testing.assert_close(*results)
    (line,) = lines_of(caplog)
    assert "runs in PyTorch" in line and cause in line


def test_a_budget_allows_no_other_shape_or_type():
    def function(x):
        # PyTorch's exporter gives float32 for the first, and one axis for the second.
        return x.half().amax(1), x.argmax(keepdim=True)

    fast = compiled(function, options={"max_error": 0.1})
    for _ in range(2):
        assert_same(fast, function, torch.randn(4, 4))


def test_a_bad_index_is_pytorchs_error_and_hone_stays(runs):
    network, ids = nn.Embedding(10, 4), torch.tensor([1, 2])
    fast = compiled(network)
    fast(ids)
    for shift in (9, -2):
        with pytest.raises(IndexError):
            fast(ids + shift)
    assert_same(fast, network, ids)
    assert len(runs) == 2


def split(x):
    y = x.exp()
    torch._dynamo.graph_break()
    return y.sin()


def test_each_part_of_a_split_function_runs(runs):
    assert_same(compiled(split), split, torch.randn(8))
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_eror": 0.1}, "no option 'max_eror'"),
        ({"max_error": 3}, "below 1"),
        ({"database": __file__}, "database"),
        ({"max_error": 0.1}, "whole model"),
    ],
)
def test_a_bad_option_is_an_error(options, message):
    with pytest.raises(Exception, match=message):
        compiled(split, options=options)(torch.randn(8))


def test_a_budget_applies_once_it_is_tuned(runner):
    network, samples = nn.Linear(512, 512), list(torch.randn(9, 256, 512))
    fast, x = compiled(network, options={"database": "t.db", "max_error": 0.05}), samples.pop()
    hone.tune_compiled(fast, samples, trials=8, runner=runner)
    assert 1e-5 < (fast(x) - network(x)).norm() / network(x).norm() < 0.05
    assert hone.Database("t.db").record_count() > 0
    with pytest.raises(hone.Error, match="no sample has run"):
        hone.tune_compiled(network, samples)
