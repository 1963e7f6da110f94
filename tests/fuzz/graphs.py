"""Random torch programs under ``torch.compile``, with views, writes and operators left to ATen.

The operators have their own tests. These are for how a graph is tidied, grouped and ordered. Values
are small whole numbers, so that no rounding decides a comparison. The results, their strides, the
memory behind the arguments, and the gradients must be eager's.
"""

import random
import re
import warnings
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch._dynamo.exc import BackendCompilerFailed
from torch._subclasses import FakeTensorMode

from fusersym.caches import Bounded
from fusersym.pytorch import regions
from fusersym.pytorch.backend import backend
from tests.fuzz.devices import imitating_a_gpu
from tests.pytorch.eager import layout

LENGTHS = (2, 3, 4, 6), (2, 4, 5, 8, 12), (0, 1, 1, 2, 3), (6, 16, 33, 40)
#: How an argument is made from some memory `m`, which is a cube.
LAYOUTS = (
    *["m.flatten()[: B*M*N].view(B, M, N)"] * 4,
    "m.flatten()[1 : 1 + B*M*N].view(B, M, N)",
    "m.flatten()[: B*M*N].view(B, N, M).mT",
    "m.flatten()[: B*M*N].view(N, B, M).permute(1, 2, 0)",
    "m[:B, :M, :N]",
    "m[:B, :M, ::2][..., :N]",
)
NAMES = {"torch": torch, "F": F}


def index(rng, rank):
    items = ":", ":", ":", "1:", ":-1", "1:-1", ":2", "::2", "1::2", "0", "-1", "None"
    return ", ".join(rng.choices(items, k=rng.randint(min(rank, 1), rank))) or "..."


def view(rng, a, rank):
    d, e = rng.randrange(max(rank, 1)), rng.randrange(max(rank, 1))
    return rng.choice(
        [
            *[f"{a}[{index(rng, rank)}]"] * 3,
            *[f"{a}.permute({rng.sample(range(rank), rank)})", f"{a}.transpose({d}, {e})"],
            *[f"{a}.flatten({min(d, e)}, {max(d, e)})", f"{a}.unflatten({d}, (2, -1))"],
            *[f"{a}.reshape(-1, {a}.shape[{d}])", f"{a}.chunk(2, {d})[-1]", f"{a}.detach()"],
            *[f"{a}.diagonal(0, {d}, {e})", f"{a}.contiguous()", f"{a}.unsqueeze({d})"],
        ]
    )


def value(rng, a, b, c, rank):
    d, e = rng.randrange(max(rank, 1)), rng.randrange(max(rank, 1))
    at, keep = f"i % {a}.shape[{d}]", rng.random() < 0.6
    lines = f"{b}.long() % {a}.shape[{d}]"
    return rng.choice(
        [
            *[f"{a} + {b}", f"{a} - {b} * 2", f"{a} * {b} % 7", f"torch.maximum({a}, {b})"] * 2,
            *[f"torch.where({a} > 2, {b}, {c})", f"({a} - 2).relu()", f"{a} * ({b} > 1)"],
            *[f"{a}.clone()", f"{a}.float()", f"{a}.double()", f"{a}.long()", f"{a} * n"],
            *[f"{a}.sum({d}, {keep}) % 7", f"{a}.amax({d}, {keep})", f"{a}.sum(({d}, {e})) % 7"],
            *[f"{a} - {a}.amax({d}, True)", f"{a}.max({d}, {keep})[{rng.randrange(2)}]"],
            *[f"{a}.sum() % 7", f"{a}.cumsum({d}) % 7", f"{a} + {a}.shape[{d}]"],
            *[f"torch.cat([{a}, {b}], {d})", f"torch.stack([{a}, {b}], {d})", f"{a}.flip({d})"],
            *[f"F.pad({a}, (1, 2))", f"{a}.roll(1, {d})", f"{a}.repeat_interleave(2, {d})"],
            *[f"{a}.expand_as({b}) * 1", f"{a}.unfold({d}, 2, 1) + 0", f"{a}.tril()"],
            *[f"torch.zeros_like({a})", f"{a}.new_ones({a}.shape)", f"{a}.bfloat16().float()"],
            f"{a} + torch.arange({a}.shape[-1], device=i.device)",
            *[f"{a} @ {b}.mT % 7", f"{a}.mT @ {b} % 7", f"{a}.sort(dim={d}, stable=True)[0]"] * 2,
            *[f"{a}.index_select({d}, {at})", f"{a}.gather({d}, {lines})"],
            *[f"{a}.scatter_add({d}, {lines}, {c}) % 7", f"{a}[i % {a}.shape[0]]"],
            *[f"F.max_pool2d({a}, 3, 2, 1)", f"F.avg_pool2d({a}, 2) * 4"],
            *[f"F.max_pool2d({a}, (1, 2), 1, 0, 2, True)", f"F.pad({a}, (0, -{int(keep)}))"],
        ]
    )


def rounded(rng, a, rank):
    """Nothing else is computed from these."""
    d = rng.randrange(max(rank, 1))
    return rng.choice(
        [
            *[f"{a}.softmax({d})", f"{a}.log_softmax({d})", f"{a}.logsumexp({d})", f"F.gelu({a})"],
            *[f"F.layer_norm({a}, {a}.shape[-1:], eps=1.0)", f"F.group_norm({a}, 2, eps=1.0)"],
            *[f"F.batch_norm({a}, None, None, training=True, eps=1.0)", f"{a}.mean({d}).tanh()"],
        ]
    )


def statement(rng, known, name):
    a, b, c = (rng.choice([*known, *[*known][-2:]]) for _ in range(3))
    rank, other = known[a].ndim, rng.choice([b, b, "3", f"{b}.sum() % 5"])
    here = index(rng, rank)
    part = rng.choice([other, f"{b}[{here}] + 1", f"{a}[{index(rng, rank)}].clone()"])
    return rng.choice(
        [
            *[f"{name} = {value(rng, a, b, c, rank)}"] * 12,
            *[f"{name} = {view(rng, a, rank)}"] * 5,
            f"_{name} = {rounded(rng, a, rank)}",
            *[f"{a}[{here}] = {part}", f"{a}[{here}] += {part}", f"{a}.copy_({b} + 1)"],
            rng.choice([f"{a}.sub_({other} * 1)", f"{a}.masked_fill_({b} > 2, 1)", f"{a}.zero_()"]),
        ]
    )


class Outcome(NamedTuple):
    """For each argument and result, ``sharing`` has the first that is in the same memory."""

    results: list
    others: list
    sharing: list


@dataclass(frozen=True)
class Graph:
    """Each of ``shapes`` is one call. The arguments that are ``trained`` want gradients.

    In the calls that are ``shared``, the first two arguments are in the same memory.
    """

    lines: tuple
    outputs: tuple
    shapes: tuple
    layouts: tuple
    trained: str
    dynamic: bool
    device: str = "cpu"
    shared: tuple = ()

    def source(self):
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"def f(x, y, w, i, n):\n{body}    return [{', '.join(self.outputs)}]\n"

    def function(self):
        exec(self.source(), names := dict(NAMES))
        return names["f"]

    def arguments(self, shape):
        """Those of a call, and the memory behind them."""
        generator, side = torch.Generator().manual_seed(sum(shape)), 2 * max(shape) + 2
        device = "cuda" if self.device == "cuda" else "cpu"

        def drawn(*sizes):
            return torch.randint(6, sizes, generator=generator).to(device)

        memory = [drawn(side, side, side).double() for _ in self.layouts]
        memory[1] = memory[0] if shape in self.shared else memory[1]
        sizes = dict(zip("BMN", shape, strict=True))
        x, y = (eval(s, {"m": m, **sizes}) for s, m in zip(self.layouts, memory, strict=True))
        floats = {"x": x, "y": y, "w": drawn(shape[-1]).double()}
        given = [t.detach().requires_grad_(name in self.trained) for name, t in floats.items()]
        return (*given, drawn(3), 2), memory

    def outcome(self, function, shape):
        arguments, memory = self.arguments(shape)
        leaves = [x for x in arguments[:3] if x.requires_grad]
        results = function(*arguments)
        terms = [(y * _weights(y)).sum() for y in results if y.requires_grad]
        found = torch.autograd.grad(terms, leaves, materialize_grads=True) if terms else ()
        places = [x.untyped_storage().data_ptr() for x in (*arguments[:4], *results) if x.numel()]
        return Outcome(results, [*memory, *arguments[2:4], *found], [*map(places.index, places)])

    def assert_eagers(self, compiler):
        """For each call that eager takes. Gives their number."""
        torch.compiler.reset()
        compiled, count = torch.compile(self.function(), backend=compiler, dynamic=self.dynamic), 0
        for shape in self.shapes:
            if (expected := in_eager(self, shape)) is not None:
                self.assert_same(self.outcome(compiled, shape), expected, shape)
                count += 1
        return count

    def traced_layouts(self, shape):
        """Torch's tracing gives some results other strides than its kernels do."""
        arguments, _ = self.arguments(shape)
        with FakeTensorMode() as mode:
            results = self.function()(*map(mode.from_tensor, arguments[:4]), arguments[4])
        return [*map(layout, results)]

    def assert_same(self, ours, eagers, shape):
        assert ours.sharing == eagers.sharing
        # After this write, the compiled graph has other strides than either.
        if "masked_fill_" not in self.source():
            own = [*map(layout, ours.results)]
            assert own == [*map(layout, eagers.results)] or own == self.traced_layouts(shape)
        # The gradients that pass through bfloat16 are rounded, in some order.
        share = 0.02 if "bfloat16" in self.source() and self.trained else 1e-5
        for y, wanted in zip(
            ours.results + ours.others, eagers.results + eagers.others, strict=True
        ):
            most = float(wanted.detach().nan_to_num().abs().max()) if wanted.numel() else 0
            torch.testing.assert_close(y, wanted, atol=share * most + 1e-5, rtol=0, equal_nan=True)

    def check(self):
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", "A fusion is left to ATen")
            stack.enter_context(patch.object(regions, "_REGIONS", Bounded()))
            if self.device == "checked":
                stack.enter_context(imitating_a_gpu(caller="fusersym.pytorch.regions"))
            try:
                return Counter({"graphs": 1, "calls right": self.assert_eagers(backend)})
            except Exception as error:
                if not isinstance(error, AssertionError) and self.is_beyond_torch(error):
                    return Counter(["graphs", "graphs that torch cannot compile by itself"])
                raise

    def is_beyond_torch(self, error):
        """Whether it also fails with no backend but ATen. That excuses an error, but no value."""
        shared = self.shared if isinstance(error, BackendCompilerFailed) else ()
        try:
            replace(self, shared=shared).assert_eagers("aot_eager")
        except Exception:
            return True
        return False

    def smaller(self):
        yield from [replace(self, trained="")] * bool(self.trained)
        yield from [replace(self, dynamic=False)] * self.dynamic
        for field in ("shapes", "outputs", "lines"):
            items = getattr(self, field)
            for k in reversed(range(len(items))):
                yield replace(self, **{field: items[:k] + items[k + 1 :]})
        yield from [replace(self, layouts=LAYOUTS[:2])] * (self.layouts != LAYOUTS[:2])

    def __str__(self):
        how = f"On {self.device}, dynamic={self.dynamic}, training {self.trained or 'nothing'}"
        return f"{how}, {self.layouts}, at {self.shapes}, shared at {self.shared}:\n{self.source()}"


def _weights(y):
    return torch.arange(y.numel(), device=y.device).view(y.shape) % 5 - 2


def in_eager(graph, shape):
    """The outcome, or None if torch refuses the call."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return graph.outcome(graph.function(), shape)
    except (RuntimeError, IndexError, ValueError, TypeError, NameError, AssertionError):
        return None


def draw(seed, device):
    """Without a GPU, every other graph takes a GPU's schedules, and runs in checked mode."""
    rng = random.Random(f"graphs {seed}")
    device = "checked" if device == "cpu" and seed % 2 else device
    choices = rng.choice([*LENGTHS[:2] * 2, LENGTHS[3]]), rng.choice(LENGTHS)
    shapes = [tuple(rng.choices(lengths, k=3)) for lengths in choices]
    shapes = [(b, m, m) for b, m, _ in shapes] if rng.random() < 0.4 else shapes
    layouts, trained = tuple(rng.choices(LAYOUTS, k=2)), rng.choice(["", "", "w", "xw", "xyw"])
    graph = Graph((), (), tuple(shapes), layouts, trained, rng.random() < 0.5)
    names, length = ["x", "y", "w"], rng.randint(2, 14)
    known = dict(zip(names, graph.arguments(shapes[0])[0], strict=False))
    for _ in range(200):
        line = statement(rng, known, f"t{len(graph.lines)}")
        longer = [*names, *re.findall(r"^(_?t\d+) = ", line)]
        candidate = replace(graph, lines=(*graph.lines, line), outputs=tuple(longer))
        found = in_eager(candidate, shapes[0])
        if found and all(y.numel() <= 100_000 and y.ndim < 6 for y in found.results):
            graph, names = candidate, longer
            known = {k: y for k, y in zip(names, found.results, strict=True) if k[0] != "_"}
        if len(graph.lines) == length:
            break
    unread = [x for x in names[3:] if sum(bool(re.search(rf"\b{x}\b", s)) for s in graph.lines) < 2]
    outputs = unread + rng.choices(names, k=rng.choice([0, 1, 2]))
    shared = tuple(x for x in shapes if not trained and rng.random() < 0.25)
    return [replace(graph, outputs=tuple(outputs), device=device, shared=shared)]
