"""Other ways to put a condition, for when its own form hides the proof."""

from collections.abc import Iterable

from sympy import Dummy, S

from fusersym.symbolic import Condition, Context, Mod, conjuncts, less_equal
from fusersym.symbolic.bridge import read, write
from fusersym.symbolic.conditions import rebuilt
from fusersym.symbolic.terms import ONE, Atom, Poly, substitute
from fusersym.verify.goals import bound


def by_parity(condition: Condition) -> list[Condition]:
    """The condition with 0, and with 1, for some ``x % 2``. That makes a zigzag linear."""
    parities = sorted((x for x in condition.atoms(Mod) if x.args[1] == 2), key=str)
    return [bound(condition, {x: value}) for x in parities[:1] for value in (S.Zero, S.One)]


def by_guards(
    context: Context, guards: Iterable[Condition], condition: Condition
) -> tuple[Context, Condition] | None:
    """A more general claim, with a new name for each long formula that a guard bounds.

    ``N*r + c < M*N`` follows from ``r < M`` and ``c < N``, however `r` and `c` were computed.
    """
    loops = context.simplifier.prover.loops
    general, shorter = context, condition
    for guard in (x for whole in guards for x in conjuncts(whole) if x.is_Relational):
        for n, side in enumerate(map(read, guard.args)):
            unit = [a for a in side.atoms if loops.varies(a) and side.coefficient(a) in (ONE, -ONE)]
            if not unit or not any(atom.args for atom in side.atoms):
                continue
            name = Dummy(f"guarded{len(general.ranges)}", dummy_index=0, integer=True)
            value = unit[-1].poly + (read(name) - side) * side.coefficient(unit[-1])
            restated = _with(shorter, unit[-1], value)
            if read(restated).size < read(shorter).size:
                low = S.Zero if context.proves(less_equal(0, guard.args[n])) else None
                named = rebuilt(guard, (name, guard.args[1]) if n == 0 else (guard.args[0], name))
                general, shorter = general.within(name, low, None).assuming(named), restated
    return None if shorter is condition else (general, shorter)


def _with(condition: Condition, atom: Atom, value: Poly) -> Condition:
    """The condition with a value for an atom, where that is a factor of one of its own terms."""
    if not condition.is_Relational:
        return rebuilt(condition, tuple(_with(x, atom, value) for x in condition.args))
    sides = (substitute(read(x), lambda a: value if a == atom else a.poly) for x in condition.args)
    return rebuilt(condition, tuple(map(write, sides)))
