"""Under torch's tracers and transforms, a call gives the right values or is refused."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import fusersym as fs
from fusersym.errors import LaunchError

pytestmark = pytest.mark.filterwarnings("ignore")
double = fs.fuse(lambda x: x * 2)


class Dispatched(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


class Called(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def under(mode):
    def run(f, x):
        with mode():
            return f(x)

    return run


def plus_one(f):
    return lambda y: f(y) + 1


def with_tangent(f, x):
    with forward_ad.dual_level():
        assert torch.equal(f(x), x * 2 + 1)
        f(forward_ad.make_dual(x, x))


RECORDERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "make_fx before dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "make_fx fake": lambda f, x: make_fx(f, tracing_mode="fake")(x),
    "make_fx symbolic": lambda f, x: make_fx(f, tracing_mode="symbolic")(x),
    "export": lambda f, x: torch.export.export(Model(f), (x,), strict=False),
    "fx": lambda f, x: torch.fx.symbolic_trace(f),
    "jit": lambda f, x: torch.jit.trace(f, x, check_trace=False),
    "vmap": lambda f, x: torch.vmap(f)(x[None]),
    "grad": lambda f, x: torch.func.grad(lambda y: f(y).sum())(x),
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
    "functionalize a view": lambda f, x: torch.func.functionalize(lambda y: f(y[4]))(
        torch.stack([x] * 5)
    ),
    "forward mode": with_tangent,
    "dispatch mode": under(Dispatched),
    "function mode": under(Called),
}


@pytest.mark.parametrize("name", RECORDERS)
def test_what_would_miss_a_kernel_is_refused(name, device):
    for x in (torch.ones((), device=device), torch.ones(3, device=device)):
        double(x)
        for f in (double, fs.fuse(lambda x: x * 2)):
            with pytest.raises(LaunchError):
                RECORDERS[name](plus_one(f), x)


def test_a_tensor_is_seen_behind_a_numpy_array():
    f, x = fs.fuse(lambda a, b: a + b), torch.ones(3)
    f(np.ones(3), x)
    with pytest.raises(LaunchError, match="make_fx"):
        make_fx(lambda y: torch.from_numpy(f(np.ones(3), y)))(x)


@pytest.mark.parametrize(
    "mode",
    [
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
        torch.autograd.profiler.profile,
        torch.inference_mode,
    ],
    ids=["default device", "autocast", "profiler", "inference"],
)
def test_harmless_modes(mode, device):
    for x in (torch.tensor(5.0, device=device), torch.arange(3.0, device=device)):
        assert torch.equal(under(mode)(double, x), x * 2)


def test_a_custom_operator_lets_torch_record_the_call():
    operator = torch.library.custom_op(
        "tests::double", lambda x: double(x), mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    graph = make_fx(lambda x: operator(x) + 1)(torch.ones(3))
    assert graph(torch.full((3,), 10.0)).tolist() == [21] * 3


def test_torch_compile_leaves_a_kernel_out_of_its_graphs():
    graphs = []
    [f] = double.kernels(torch.ones(1))
    compiled = torch.compile(lambda x: f(x - 1) + 1, backend=lambda g, _: graphs.append(g) or g)
    assert [compiled(torch.tensor([x])).item() for x in (2.0, 11.0)] == [3, 21]
    assert len(graphs) == 2
