"""Holding a compiled function to eager: its values, types, shapes, strides, writes and errors."""

import warnings
from dataclasses import dataclass, field
from functools import cache, partial

import torch
from torch._functorch.aot_autograd import aot_function
from torch.testing._comparison import default_tolerances
from torch.utils._pytree import tree_leaves

from fusersym.pytorch.decompositions import decompositions
from fusersym.pytorch.graphs import FusedGraph
from fusersym.pytorch.nodes import is_item, runs_a_kernel
from fusersym.pytorch.partition import partition

#: Where a result is not close to eager's, its error may be so many times as large as eager's.
FACTOR = 2


@dataclass
class Run:
    """What a compiled call gave, the operators that it fused, and why it left each other one."""

    results: list = field(default_factory=list)
    fused: set = field(default_factory=set)
    left: dict = field(default_factory=dict)


def copied(x):
    """With the same strides, at the same place in new memory."""
    if not isinstance(x, torch.Tensor):
        return x
    memory = x.untyped_storage().clone()
    copy = x.new_empty(0).set_(memory, x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def outcome(function, arguments):
    """The results, the arguments as they are afterwards, and the gradients of any that want one."""
    arguments = [*map(copied, arguments)]
    results = tree_leaves(function(*arguments))
    outputs = [y for y in results if getattr(y, "requires_grad", False)]
    leaves = [x for x in arguments if getattr(x, "requires_grad", False)]
    if not (outputs and leaves):
        return [*results, *arguments]
    gradients = torch.autograd.grad(outputs, leaves, [*map(_weights, outputs)], allow_unused=True)
    # Autograd promises nothing about the strides of a gradient, nor whether zeros are left out.
    pairs = zip(gradients, leaves, strict=True)
    return [
        *results,
        *arguments,
        *(torch.zeros(x.numel()).to(x) if g is None else g.flatten().clone() for g, x in pairs),
    ]


def _weights(y):
    """Every float type holds these exactly."""
    steps = torch.randint(-8, 9, y.shape, generator=torch.Generator().manual_seed(0))
    return (steps / 4).to(y)


def compiled(function, arguments, *, dynamic=False):
    """By the backend's own steps, but without Dynamo, which would take most of the time."""
    run = Run()

    def compiler(module, _):
        graph = FusedGraph(module)
        groups = (x.meta["group"] for x in graph.module.graph.nodes if "region" in x.meta)
        nodes = (x for group in groups for x in group.nodes)
        run.fused |= {x.target for x in nodes if not is_item(x)}
        run.left |= {x.target: why for x, why in graph.left.items() if runs_a_kernel(x)}
        return graph

    # As from Dynamo, dynamic sizes are also arguments. Torch's own passes look for them there.
    sizes = sorted({n for x in arguments for n in x.shape if n > 1 and dynamic})
    traced = aot_function(
        lambda sizes, *given: function(*given),
        compiler,
        partition_fn=partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
        dynamic=dynamic,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "A fusion is left to ATen")
        run.results = outcome(partial(traced, sizes), arguments)
    return run


def assert_agree(ours, eagers, truths, measure):
    """``truths`` gives the same results in float64. See `check` for the ``measure``."""
    for k, (y, expected) in enumerate(zip(ours, eagers, strict=True)):
        if not isinstance(expected, torch.Tensor):
            assert y == expected, f"Result {k} is {y}, not {expected}."
            continue
        assert layout(y) == layout(expected), f"Result {k}: {layout(y)}, not {layout(expected)}"
        y, expected = y.detach(), expected.detach()
        try:
            if measure != "layout":
                _assert_close(y, expected, measure == "exact")
        except AssertionError as error:
            is_rounded = measure != "exact" and y.is_floating_point()
            if not (is_rounded and _is_as_true(y, expected, truths()[k].detach(), measure)):
                raise AssertionError(f"Result {k}: {error}") from None


def layout(x):
    """The stride of an axis of size 1 means nothing, nor does any of an empty tensor."""
    strides = [
        step * (n > 1 and x.numel() > 0) for n, step in zip(x.shape, x.stride(), strict=True)
    ]
    return x.dtype, x.device, tuple(x.shape), strides


def _assert_close(y, expected, exact):
    """The tolerances are torch's own for each type."""
    limits = {"rtol": 0, "atol": 0} if exact else {}
    torch.testing.assert_close(y, expected, equal_nan=True, **limits)
    if exact and y.is_floating_point():
        assert torch.equal(y.signbit()[y == 0], expected.signbit()[y == 0]), (
            "A zero's sign differs."
        )


def _is_as_true(y, expected, truth, measure):
    """Whether each element is close to eager's, or is about as near the true value."""
    agrees = torch.isclose(y, expected, *default_tolerances(y.dtype), equal_nan=True)
    agrees |= torch.isclose(y, truth.to(y.dtype), 0, 0, equal_nan=True)
    errors = (expected - truth).abs().nan_to_num(0, 0)
    errors = errors.maximum(truth.abs().nan_to_num(0, 0) * torch.finfo(y.dtype).eps)
    limit = FACTOR * (errors.max() if measure == "worst" else errors)
    return bool((agrees | ((y - truth).abs() <= limit)).all())


def widened(x):
    is_float = isinstance(x, torch.Tensor) and x.is_floating_point()
    return x.detach().double().requires_grad_(x.requires_grad) if is_float else x


def check(function, *arguments, dynamic=False, measure="each"):
    """Hold one call to eager, and say what was fused.

    By the measure "exact", values and the signs of zeros are eager's. By "each" or "worst", a float
    that is not within torch's tolerance of eager's is held to float64. Its error may be `FACTOR`
    times eager's, or one rounding, in that element or in the worst one. "layout" ignores values.
    """
    eagers = outcome(function, arguments)
    run = compiled(function, arguments, dynamic=dynamic)
    truths = cache(lambda: outcome(function, [*map(widened, arguments)]))
    assert_agree(run.results, eagers, truths, measure)
    return run
