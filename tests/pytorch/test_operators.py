"""The table gives eager's results. ``python -m tests.pytorch.opinfo`` runs all the samples."""

import itertools
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from fusersym.errors import OutOfRangeError
from fusersym.pytorch.backend import backend
from fusersym.pytorch.decompositions import decompositions
from fusersym.pytorch.operators import OPERATORS
from tests.pytorch import eager
from tests.pytorch.edges import EDGES
from tests.pytorch.opinfo import cases, opinfos, verdict

#: How many OpInfos are drawn.
DRAWN = 10
#: These take seconds each, so only the command compiles them.
SLOW = "overloads", "operators_with_no_opinfo", "reductions"


def assert_right(case):
    result = verdict(case)
    assert result.startswith(("right", "partly", "untraced")), f"{case.label}: {result}"


@pytest.mark.parametrize("seed", range(DRAWN))
def test_a_sample_of_torchs(seed, device):
    """Max pooling has thousands of samples, which take seconds to make."""
    name = random.Random(seed).choice([x for x in sorted(opinfos()) if "max_pool" not in x])
    for case in itertools.islice(cases(name, device, seed), 1):
        assert_right(case)


@pytest.mark.parametrize("name", [x for x in EDGES if x not in SLOW])
def test_a_sample_of_ours(name, device):
    assert_right(next(cases(name, device, 0)))


class Recorder(TorchDispatchMode):
    def __init__(self, reached):
        super().__init__()
        self.reached = reached

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.reached.add(operator)
        result = NotImplemented
        if operator in decompositions():
            with self:
                result = decompositions()[operator](*args, **kwargs or {})
        return operator(*args, **kwargs or {}) if result is NotImplemented else result


def test_a_sample_reaches_every_entry():
    """It is one of ours, or one of an OpInfo with the operator's name."""
    # Torch's tracing turns arithmetic on sizes into operators that eager never calls.
    scaled = eager.check(lambda x: x * (1.5 / x.shape[1]), torch.ones(2, 3), dynamic=True)
    # The partition brings operators of our own.
    pooled = eager.check(lambda x: torch.max_pool2d(x, 2), torch.randn(2, 4, 6).requires_grad_())
    reached = scaled.fused | pooled.fused

    def record(name, wanted):
        for case in itertools.islice(cases(name, "cpu", 0, only_first=True), 40):
            tensors = [*map(eager.copied, case.tensors)]
            with warnings.catch_warnings(action="ignore"), Recorder(reached):
                eager.outcome(case.function, tensors)
            if wanted <= reached:
                break

    for name in EDGES:
        record(name, OPERATORS.keys())
    for entry, name in itertools.product(OPERATORS, opinfos()):
        if entry not in reached and name.partition(".")[0] == entry._opname:
            record(name, {entry})
    assert not " ".join(sorted(map(str, OPERATORS.keys() - reached)))


#: Of a matrix and a vector of indices. Only the last counts from the end.
INDEXING = {
    "nll_loss": F.nll_loss,
    "one class": lambda x, ids: F.nll_loss(x[:, :1], ids * (ids != 1)),
    "scatter": lambda x, ids: x.scatter(0, ids[None], 1.0),
    "index_add": lambda x, ids: x.index_add(0, ids, x),
    "embedding": lambda x, ids: F.embedding(ids, x),
    "index": lambda x, ids: x[ids],
}


@pytest.mark.parametrize("name", INDEXING)
def test_an_index_is_out_of_range_where_it_is_in_eager(name):
    """On a GPU the error ends the process, which ``test_backend.py`` has a test of."""
    x = torch.randn(3, 3)
    for index in -4, -1, 3, 2**32:
        ids = torch.tensor([0, index, 1])
        try:
            INDEXING[name](x, ids)
        except (IndexError, RuntimeError):
            with pytest.raises(OutOfRangeError):
                eager.compiled(INDEXING[name], [x, ids])
        else:
            eager.check(INDEXING[name], x, ids)


def test_an_integer_divided_by_zero_raises_on_a_cpu():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        eager.compiled(torch.remainder, [torch.arange(3), torch.arange(3)])


@pytest.mark.filterwarnings("error:A fusion is left to ATen")
def test_python_numbers_that_change_between_calls(device):
    def function(x, ids, scale, count):
        return x * scale + count, ids * count < ids + 5

    compiled = torch.compile(function, backend=backend, dynamic=True, fullgraph=True)
    for size, scale, count in (5, 0.1, 3), (7, -2.5, 300):
        x = torch.randn(size, device=device, dtype=torch.bfloat16)
        arguments = x, torch.arange(size, device=device, dtype=torch.uint8), scale, count
        torch.testing.assert_close(compiled(*arguments), function(*arguments))
