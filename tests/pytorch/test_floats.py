"""Python's floats in a dynamic graph: it is traced once, and follows their values."""

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.symbolic_convert import TensorifyState

from fusersym.pytorch.backend import backend


def counting(function):
    """The compiled function, and a list with an item for each time that torch traced it."""
    traces = []

    def counted(module, inputs):
        traces.append(module)
        return backend(module, inputs)

    torch.compiler.reset()
    return torch.compile(function, backend=counted, dynamic=True), traces


def agree(compiled, function, *numbers):
    x = torch.randn(2, 3, 6, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    results = []
    for call in compiled, function:
        y = call(x, *numbers)
        results.append((y, torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_a_constant_costs_no_second_trace_and_a_factor_stays_dynamic():
    def function(x, eps, rate):
        return F.layer_norm(x, [8], eps=eps) * rate

    compiled, traces = counting(function)
    for rate in 0.5, 0.25, 3.0:
        agree(compiled, function, 0.125, rate)
    assert len(traces) == 1 and TensorifyState.empty()
    agree(compiled, function, 2.0, 0.5)
    assert len(traces) == 2


def test_a_constant_is_not_passed_to_the_graph():
    def function(x, eps, rate):
        return F.layer_norm(x, [8], eps=eps) * rate

    compiled, traces = counting(function)
    agree(compiled, function, 0.125, 0.5)
    names = " ".join(x.name for x in traces[0].graph.find_nodes(op="placeholder"))
    assert "rate" in names and "eps" not in names


def test_a_copy_of_the_graph_takes_all_that_torch_passes():
    def function(x, eps):
        return F.layer_norm(x, [8], eps=eps) * eps

    def on_a_copy(module, inputs):
        graph = torch.fx.Graph()
        graph.output(graph.graph_copy(module.graph, {}))
        return backend(torch.fx.GraphModule(module, graph), inputs)

    compiled = torch.compile(function, backend=on_a_copy, dynamic=True)
    for eps in 0.125, 2.0:
        agree(compiled, function, eps)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: x.clamp(max=a) * a,
        lambda x, a: F.layer_norm(x * a, [8], eps=a) + x * (a + 1),
        lambda x, a: F.leaky_relu(x, a) + x.new_full((8,), a),
        lambda x, a: F.interpolate(x, scale_factor=a),
        lambda x, a: x[..., : int(a * x.shape[-1] / 4)] * 2,
    ],
)
def test_each_new_value_is_used(function):
    compiled, _ = counting(function)
    for a in 1.5, 2.5, 1.5:
        agree(compiled, function, a)


def test_a_number_that_equals_the_last_keeps_its_own_sign():
    compiled, _ = counting(lambda x, a: x * a)
    for a in 1.5, 0.0, -0.0, 0.0, 1.5, 1.5, -1.5:
        assert repr(compiled(torch.ones(3), a)[0].item()) == repr(a)
