"""Races, barriers and early reads in random programs, against running each thread in turn."""

import random
from collections import Counter, defaultdict
from itertools import combinations, product

import numpy as np
import pytest
from sympy import S

from fusersym.ir import MemoryType
from fusersym.kernel_ir import Access, Allocate, Barrier, Buffer, For, If, Program
from fusersym.symbolic import Div, Mod, Xor, equal, less, symbol
from fusersym.symbolic.evaluation import value_of
from fusersym.verify import GoalProver, safety

BX, TX, N = map(symbol, ("bx", "tx", "N"))
THREADS, BLOCKS = 4, 2
TILE = Buffer("tile", np.dtype("f4"), MemoryType.Shared, S(1000), 16)
OUT = Buffer("out", np.dtype("f4"), MemoryType.Global, S(1000), 16)


def draw(rng, loops=(), depth=3):
    block = []
    for _ in range(rng.randint(1, 3 if loops else 4)):
        step = rng.choice([S.Zero, *loops, *loops])
        kind = rng.choice(["access"] * 4 + ["barrier"] * 3 + ["loop", "loop", "if"] * bool(depth))
        if kind == "access":
            own = rng.choice([TX, TX, TX, Mod(TX + 1, 4), Xor(TX, 1), Div(TX, 2), 3 - TX])
            index = own + rng.choice([0, 4 * step, 4 * Mod(step, 2), 4 * Mod(step + 1, 2), step])
            is_global = rng.random() < 0.25
            place = (OUT, index + rng.choice([32, 32, 4]) * BX) if is_global else (TILE, index)
            block.append(Access(*place, kind=rng.choice(["read", "write", "write"])))
        elif kind == "barrier":
            block.append(Barrier())
        elif kind == "loop":
            i = symbol(f"i{len(loops)}")
            extent = rng.choice(
                [S(2), S(3), N, N, N - 1, step, S(2), N - TX][: 7 + (rng.random() < 0.3)]
            )
            block.append(For(i, extent, draw(rng, (*loops, i), depth - 1)))
        else:
            tests = [less(step, 1), less(0, step), equal(Mod(step, 2), 1), less(N, 2), less(TX, 2)]
            arms = [draw(rng, loops, depth - 1) for _ in range(rng.randint(1, 2))]
            block.append(If(rng.choice(tests), *arms))
    return tuple(block)


def trace(block, values, time=()):
    for n, statement in enumerate(block):
        match statement:
            case For(i, extent, body):
                for step in range(value_of(extent, values)):
                    yield from trace(body, values | {i: step}, (*time, n, step))
            case If(condition, body, otherwise):
                taken = bool(value_of(condition, values))
                yield from trace(body if taken else otherwise, values, (*time, n, not taken))
            case Access(buffer, index, _, kind):
                yield (*time, n), (buffer.name, value_of(index, values)), kind
            case Barrier():
                yield (*time, n), None, "barrier"


def faults(body, size):
    """The kinds of claim that fail, with their buffers."""
    found, visits, barriers = set(), defaultdict(list), defaultdict(set)
    for bx, tx in product(range(BLOCKS), range(THREADS)):
        passed = ()
        for time, place, kind in trace(body, {BX: bx, TX: tx, N: size}):
            if place is None:
                passed = (*passed, time)
            else:
                visits[place].append((bx, tx, len(passed), kind, time))
        barriers[bx].add(passed)
    if any(len(x) > 1 for x in barriers.values()):
        return {("barriers", "")}
    for (name, _), seen in visits.items():
        for a, b in combinations(seen, 2):
            meet = a[2] == b[2] and a[1] != b[1] if a[0] == b[0] else name == "out"
            found |= {("races", name)} if meet and "write" in (a[3], b[3]) else set()
        for a in (x for x in seen if x[3] == "read" and name == "tile"):
            if not any(b[3] == "write" and b[0] == a[0] and b[4] < a[4] for b in seen):
                found.add(("written", name))
    return found


def verdicts(seed):
    body, one = draw(random.Random(seed)), S.One
    grid, block = (S(BLOCKS), one, one), (S(THREADS), one, one)
    program = Program((OUT,), (), (N,), (), grid, block, (Allocate(TILE), *body))
    claims = [x for x in safety(GoalProver(program)) if x.kind in ("barriers", "races", "written")]
    wrong = set().union(*(faults(body, size) for size in (1, 2, 3, 4)))
    for claim in claims:
        # With barriers that some threads miss, no other claim has a meaning.
        if claim.kind == "barriers" or ("barriers", "") not in wrong:
            key = claim.kind, claim.buffer
            assert claim.status != "proved" or key not in wrong, (seed, claim)
            if claim.status == "refuted":
                assert key in faults(body, claim.counterexample.sizes["N"]), (seed, claim)
            yield claim.kind, claim.status


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_verdicts_agree_with_brute_force(first):
    found = Counter(x for seed in range(first, first + 20) for x in verdicts(seed))
    assert found["races", "proved"] >= 3 and found["races", "refuted"] >= 3
    assert (
        sum(n for (_, status), n in found.items() if status in ("proved", "refuted"))
        >= 0.9 * found.total()
    )
