"""Writes random Triton kernels, and runs them on a model of Triton that logs their accesses."""

import operator
from types import SimpleNamespace

import numpy as np

LAUNCH = {"grid": (3,), "facts": ["B == 4", "m <= 100"]}
PRELUDE = """WIDE = tl.constexpr(2)
@triton.jit
def shifted(p, by, FAR: tl.constexpr = 3):
    if FAR > 2:
        return p + by * FAR, by
    return p, by + 1
"""


def text(lines):
    body = "".join(f"    {line}\n" for part in lines for line in part.splitlines())
    return f"{PRELUDE}@triton.jit\ndef k(a, b, n, m, B: tl.constexpr):\n{body}"


def truncated(x, d):
    return np.sign(x) * np.sign(d) * (abs(x) // abs(d))


class Block:
    """Integers whose division rounds towards zero, or with a `buffer`, pointers."""

    def __init__(self, values, buffer=None):
        self.values, self.buffer = np.asarray(getattr(values, "values", values)), buffer

    def __getitem__(self, axes):
        return Block(self.values[axes], self.buffer)

    def __index__(self):
        return int(self.values)

    def __bool__(self):
        return bool(self.values)

    def __invert__(self):
        return Block(~self.values)

    def to(self, kind):
        return Block(self.values.astype(kind))


def lifted(function):
    def method(*operands):
        buffer = next((x.buffer for x in operands if getattr(x, "buffer", None)), None)
        return Block(function(*(Block(x).values for x in operands)), buffer)

    return method


for name in "add sub mul and or xor lt le gt ge eq ne floordiv mod".split():  # noqa: SIM905
    own = {"floordiv": truncated, "mod": lambda x, d: x - d * truncated(x, d)}
    function = own.get(name) or getattr(operator, f"__{name}__")
    setattr(Block, f"__{name}__", lifted(function))
    setattr(Block, f"__r{name}__", lifted(lambda x, y, function=function: function(y, x)))


def run(source, n, m):
    events = []

    def access(write, pointer, mask):
        offsets, chosen = np.broadcast_arrays(pointer.values, Block(mask).values)
        events.extend((pointer.buffer, write, int(x), program, 0) for x in offsets[chosen])
        return Block(offsets * 7 % 5)

    tl = SimpleNamespace(
        constexpr=int,
        int64=np.int64,
        program_id=lambda axis: Block(program),
        num_programs=lambda axis: Block(LAUNCH["grid"][0]),
        arange=lambda start, end: Block(np.arange(start, end)),
        zeros=lambda shape, dtype: Block(np.zeros(shape, dtype)),
        cdiv=lambda x, d: (x + d - 1) // d,
        load=lambda pointer, mask=True: access(False, pointer, mask),
        store=lambda pointer, value, mask=True: access(True, pointer, mask),
        range=lambda *ends: map(Block, range(*ends)),
        static_range=range,
        **{name: lifted(getattr(np, name)) for name in ("where", "minimum", "maximum")},
    )
    scope = {"tl": tl, "triton": SimpleNamespace(jit=lambda f: f)}
    exec(source, scope)
    for program in range(LAUNCH["grid"][0]):  # noqa: B007
        scope["k"](Block(0, "a"), Block(0, "b"), Block(n), Block(m), 4)
    return events


class Writer:
    """``s`` is a scalar, ``x`` and ``p`` are blocks of ``B``, and ``y`` is one of ``WIDE``."""

    def __init__(self, rng):
        self.rng, self.pick = rng, rng.choice
        self.scalars = ["s", "n", "m", "tl.program_id(0)"]

    def lines(self):
        start = "v = s = tl.program_id(0)\nx = v * B + tl.arange(0, B)\np = a + x\n"
        start += "y = tl.arange(1, 1 + WIDE)"
        body = (self.statement(2) for _ in range(self.rng.randint(1, 4)))
        return (start, *body, "tl.store(p + s, tl.load(b + x))")

    def number(self, shape, depth=2):
        if depth == 0 or self.rng.random() < 0.3:
            blocks = [[], ["x", "tl.arange(0, B)"], ["x[:, None]", "y[None, :]", "y"]][shape]
            return self.pick(self.scalars + blocks * 3)
        x, y = self.number(shape, depth - 1), self.number(shape, depth - 1)
        return self.pick(
            [
                *(f"({x} {sign} {y})" for sign in "++-*"),
                *(f"({x} {sign} {self.pick(['2', '3', 'B', 'n'])})" for sign in ("//", "%", "-")),
                f"tl.cdiv({x}, B)",
                f"{x}.to(tl.int64)" if shape else f"({x} ^ 1)",
                f"tl.{self.pick(['minimum', 'maximum'])}({x}, {y})",
                f"tl.where({self.test(shape, depth - 1)}, {x}, {y})",
            ]
        )

    def test(self, shape, depth=1):
        kind = self.rng.random()
        if kind < 0.05:
            return "(tl.load(b + s) > 1)"
        if kind < 0.35 and depth:
            return (
                f"({self.test(shape, depth - 1)} {self.pick('&|')} ~{self.test(shape, depth - 1)})"
            )
        sign = self.pick(["<", "<", ">=", "==", "!="])
        return f"({self.number(shape, depth)} {sign} {self.number(shape, 0)})"

    def block(self, depth):
        lines = "\n".join(self.statement(depth) for _ in range(self.rng.randint(1, 3)))
        return "".join(f"\n    {line}" for line in lines.splitlines())

    def statement(self, depth):
        kind, shape = self.rng.random() * (1 if depth else 0.65), self.pick([0, 1, 1, 2])
        if kind < 0.35:
            base = self.pick(["a", "b", ["a", "p", "p[:, None]"][shape]])
            mask = self.pick(["", *[f", mask={self.test(shape)}"] * 3])
            return self.pick(["tl.load({}{})", "tl.store({}, 0{})"]).format(
                f"{base} + {self.number(shape)}", mask
            )
        if kind < 0.65:
            return self.pick(
                [
                    f"s {self.pick(['=', '+='])} {self.number(0, 1)}",
                    f"x += {self.pick(['B', 'n', self.number(1, 1)])}",
                    f"p += {self.pick(['B', 'n', 'tl.arange(0, B)'])}",
                    f"p, s = shifted(p, s{self.pick(['', ', FAR=1'])})",
                    "x = tl.zeros([B], dtype=tl.int64) + s",
                ]
            )
        if kind < 0.78:
            leaves = "\n    return" * (depth == 2 and self.rng.random() < 0.3)
            return (
                f"if {self.test(0)}:{self.block(depth - 1)}{leaves}\nelse:{self.block(depth - 1)}"
            )
        ends = self.pick(
            ["n", "m", "0, n, B", "v, n, tl.num_programs(0)", "n, 0, -2", "tl.cdiv(n, 2)"]
        )
        counted = self.pick([f"tl.range({ends})"] * 4 + ["tl.static_range(WIDE)"])
        self.scalars += [f"(v * 0 + k{depth})"]
        body = self.block(depth - 1)
        self.scalars.pop()
        return f"for k{depth} in {counted}:{body}"
