"""The inverse of an index map, and the composition and the equality of two."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import sympy

from fusersym.errors import FormulaError
from fusersym.maps.definition import Definition, derived
from fusersym.maps.properties import replacing
from fusersym.proving.decide import decide
from fusersym.proving.domain import Point, holding
from fusersym.proving.report import Verification
from fusersym.symbolic import (
    Condition,
    Context,
    Expr,
    all_of,
    equal,
    matched_by_name,
    negate,
    symbol,
)
from fusersym.symbolic.bridge import substituted
from fusersym.symbolic.conditions import any_of
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.names import unused_names
from fusersym.symbolic.reading.code import Reading, joined
from fusersym.symbolic.terms import Atom, Poly, walk


def inverse(m: Definition) -> Definition:
    """Its inputs range over a box, and a fact keeps them to the outputs that `m` gives."""
    properties = m.properties
    proof = properties.setting.verification([properties.injective])
    if proof.status == "refuted":
        raise FormulaError(f"This map has no inverse. {proof}")
    if not (proof.ok and properties.inverse):
        raise FormulaError(
            "No formula was found that undoes this map for all sizes. Try constant sizes, or prove "
            f"a formula of your own with then() and equals(). {proof}"
        )
    box = properties.box
    context = properties.over(box)
    image = sympy.true if properties.fills(box) else properties.is_image(properties.inverse)
    image = sympy.true if decide(image, context).status == "proved" else context.simplify(image)

    taken = {s.name for s in properties.parameters}
    inputs = [symbol(next(unused_names(name, taken))) for name in m.names]
    named = functools.partial(substituted, replacements=replacing(properties.outputs, inputs))
    outputs = tuple(zip((i.name for i in m.inputs), map(named, properties.inverse), strict=True))
    varying = replacing(m.inputs, m.inputs).keys()
    constants = {
        name: x
        for name, x in m.reading.definitions.items()
        if varying.isdisjoint(walk(x)) and name.source.name not in m.names
    }
    reading = Reading(outputs, definitions=constants, language=m.reading.language)
    return derived(reading, dict(zip(inputs, box, strict=True)), properties.outer, [named(image)])


def composed(first: Definition, second: Definition, is_identity: bool) -> Definition:
    """`is_identity` says that one is known to be the inverse of the other."""
    order = _paired([i.name for i in second.inputs], first.names, "outputs and inputs")
    if is_identity:
        outputs = tuple(zip(second.names, first.inputs, strict=True))
        return _sharing(first, second, replace(first.reading, outputs=outputs, definitions={}))
    theirs, inside = _applied(second, [first.exact[n] for n in order], first)
    both = joined([first.reading, theirs])
    setting = _sharing(first, second, replace(both, outputs=((None, inside),))).properties.setting
    statement = "the outputs are points of the second map"
    claim = setting.judge(statement, setting.formulas[0], lambda _: "they are not")
    if claim.status == "refuted":
        raise FormulaError(f"These maps cannot be composed. {Verification((claim,), ())}")
    return _sharing(first, second, replace(both, outputs=theirs.outputs))


def equality(first: Definition, second: Definition) -> Verification:
    order = _paired(second.names, first.names, "outputs")
    inputs = _paired([i.name for i in second.inputs], [i.name for i in first.inputs], "inputs")
    theirs, inside = _applied(second, [first.inputs[n] for n in inputs], first)
    both = _sharing(first, second, joined([first.reading, theirs])).properties
    setting, others = both.setting, both.formulas[len(order) :]
    pairs = [(first.names[n], both.formulas[n], x) for n, x in zip(order, others, strict=True)]

    def fault(point: Point) -> str:
        values = ((name, value_of(a, point), value_of(b, point)) for name, a, b in pairs)
        return next(f"{name} is {a} in one and {b} in the other" for name, a, b in values if a != b)

    same = any_of(negate(inside), all_of(*(equal(a, b) for _, a, b in pairs)))
    verdict = decide(inside, both.context)
    if verdict.status == "proved":
        ranges = {**both.outer.ranges, **dict.fromkeys(first.inputs, (None, None))}
        context = Context(ranges, both.outer.facts)
        verdict = decide(any_of(negate(inside), all_of(*map(holding, both.conditions))), context)
    claims = [
        setting.judge("the outputs are equal", same, fault),
        setting.claim("the maps have the same points", verdict, lambda _: "only one is defined"),
    ]
    return setting.verification(claims)


def _paired(ours: Sequence[str], theirs: Sequence[str], what: str) -> list[int]:
    """For each of our names, the position of its partner among theirs."""
    if len(ours) != len(theirs):
        raise FormulaError(
            f"The {what} cannot be paired: one map has {', '.join(theirs)}, "
            f"and the other {', '.join(ours)}."
        )
    return [theirs.index(name) for name in ours] if {*ours} == {*theirs} else [*range(len(ours))]


def _namesakes(m: Definition, other: Definition) -> dict[Atom, Poly]:
    """A size of one map is the size of that name in the other."""
    sizes = m.properties.parameters
    for name in {s.name for s in sizes} & {i.name for i in other.inputs}:
        raise FormulaError(f"{name} is an input of one map and a size of the other. Rename it.")
    return replacing(sizes, [matched_by_name(s, other.properties.parameters) for s in sizes])


def _applied(
    m: Definition, values: Sequence[Expr], caller: Definition
) -> tuple[Reading, Condition]:
    """The outputs at these values of the inputs, and the condition that they are a point."""
    names = replacing(m.inputs, values) | _namesakes(m, caller)
    outputs = tuple(zip(m.names, m.exact, strict=True))
    reading = replace(m.reading, outputs=outputs, names=frozenset()).renamed(names)
    return reading, all_of(*(holding(substituted(x, names)) for x in m.properties.conditions))


def _sharing(first: Definition, second: Definition, reading: Reading) -> Definition:
    """A map with the first's inputs, under what either knows of the sizes."""
    ours, theirs = first.properties, second.properties.outer
    renamed = functools.partial(substituted, replacements=_namesakes(second, first))
    free = {renamed(s): x for s, x in theirs.ranges.items() if renamed(s) not in ours.domain.names}
    context = Context(
        {**free, **ours.outer.ranges}, (*ours.outer.facts, *map(renamed, theirs.facts))
    )
    ranges = {i: first.problem.ranges[i] for i in first.inputs}
    guards = (x for x in ours.context.facts if x in ours.conditions)
    alone = replace(reading, facts=(), lanes={}, aliases=first.reading.aliases, rivals=())
    return derived(alone, ranges, context, guards)
