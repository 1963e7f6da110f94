"""Solves ``f(x) == y`` for `x`, for all sizes, by deduction.

The solver keeps formulas in the inputs whose values it can tell from the outputs. At first these
are the outputs themselves. Each step finds more:

    u + k                   gives u,            if k is known
    g*u                     gives u,            if g is known and not 0
    g*q + r                 gives q and r,      if g is known and r has at most g values
    u % d                   gives u,            if u has at most d values, or u // d is known
    u // d                  gives u,            if u % d is known
    u ^ k                   gives u,            if k is known
    a if c else b           is solved for each branch

A step's condition is first tried at sample points, and then proved. So once every input is known,
its formula is proved to undo the map, and the map to be injective.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import sympy

from fusersym.errors import FusersymError
from fusersym.proving.decide import decide
from fusersym.proving.domain import Domain
from fusersym.symbolic import Context
from fusersym.symbolic.algebra import content, divide, gcd, ratio
from fusersym.symbolic.bridge import expand, read, write, write_condition
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.intervals import SymbolicIntervals
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.partial import total
from fusersym.symbolic.simplifier.matching import Effort
from fusersym.symbolic.simplifier.prover import refinement, scale_between
from fusersym.symbolic.simplifier.rules import RULES
from fusersym.symbolic.terms import (
    ONE,
    ZERO,
    Atom,
    Monomial,
    Poly,
    apply,
    compare,
    constant,
    first_and_rest,
    negation,
    rebuild,
    substitute,
    transform,
    walk,
)

SECONDS = 3.0
_SAMPLES = 120
_MOST_KNOWN = 120
_MOST_SPLITS = 4
_LONGEST = 5000

Solution = dict[Atom, Poly]
"""Each input, in terms of the outputs."""


def solve(
    context: Context, inputs: Sequence[Atom], equations: Mapping[Poly, Poly]
) -> Solution | None:
    """`equations` gives each output's formula its name. None means only that no way was found."""
    if sum(x.size for x in equations) > _LONGEST:
        return None
    outputs = {y.atoms[0]: x for x, y in equations.items()}
    solver = _Solver(context, inputs, outputs, time.monotonic() + SECONDS)
    with contextlib.suppress(TimeoutError):
        return solver.solved(equations, _MOST_SPLITS)
    return None


class _Solver:
    def __init__(
        self,
        context: Context,
        inputs: Sequence[Atom],
        outputs: Mapping[Atom, Poly],
        deadline: float,
    ) -> None:
        self.context, self.inputs, self.outputs, self.deadline = context, inputs, outputs, deadline
        self.loops = Loops(inputs)
        self.normaliser = context.simplifier.normaliser
        self.known: dict[Poly, Poly] = {}
        """Formulas in the inputs, each with the same value in the outputs."""
        self._by_form: dict[Poly, Poly] = {}
        self._points: dict[sympy.Symbol, np.ndarray] = {}
        self._verdicts: dict[Poly, bool] = {}

    def solved(self, equations: Mapping[Poly, Poly], splits: int) -> Solution | None:
        names = [a.source for a in walk(*equations) if not a.args]
        domain = Domain(self.context, *names)
        points = list(domain.samples(_SAMPLES, (3, 7, 12, 30)))
        self._points = {s: np.array([x[s] for x in points], object) for s in domain.names if points}
        for x, y in equations.items():
            self.learn(self.form(x, Effort.CAUTIOUS), y)
        # Other forms of the same equations are tried only if the first lead nowhere.
        for more in (self._simplified, self._in_digits, self._eliminated, None):
            if (solution := self._deduced()) is not None:
                return solution
            if splits and (test := self._test(known=True)) is not None:
                return self._by_cases(test, splits)
            for x, y in list(more()) if more else ():
                self.learn(x, y)
        test = self._test(known=False) if splits else None
        return None if test is None else self._by_cases(test, splits)

    def _deduced(self) -> Solution | None:
        count = -1
        while count < len(self.known) < _MOST_KNOWN:
            count = len(self.known)
            for x, y in list(self.known.items()):
                self._step(x, y)
                solution = {v: self.express(v.poly) for v in self.inputs}
                if None not in solution.values():
                    return {v: y for v, y in solution.items() if y is not None}
        return None if self.inputs else {}

    # What is known.

    def form(self, x: Poly, effort: Effort = Effort.THOROUGH) -> Poly:
        return self.normaliser.with_effort(effort).normal(expand(x, self.loops.variables))

    def learn(self, x: Poly, y: Poly) -> None:
        if self.loops.moves(x) and x not in self.known:
            self.known[x] = y
            form = self.form(x)
            self._by_form.setdefault(form - self.loops.fixed(form), y - self.loops.fixed(form))

    def express(self, x: Poly) -> Poly | None:
        """`x` in terms of the outputs, if it is known."""
        found = self._expressed(x)
        return self._expressed(self.form(x)) if found is None else found

    def _expressed(self, x: Poly) -> Poly | None:
        if x in self.known:
            return self.known[x]
        parts = {atom: self._expressed_atom(atom) for atom in x.atoms}
        if None not in parts.values():
            return substitute(x, lambda atom: parts[atom] or ZERO)
        return self._looked_up(x)

    def _looked_up(self, x: Poly) -> Poly | None:
        fixed = self.loops.fixed(form := self.form(x))
        found = self._by_form.get(form - fixed) if form != fixed else ZERO
        return None if found is None else found + fixed

    def _expressed_atom(self, atom: Atom) -> Poly | None:
        if not self.loops.varies(atom):
            return atom.poly
        if atom.poly in self.known:
            return self.known[atom.poly]
        args = [self._expressed(x) for x in atom.args]
        if args and None not in args:
            return rebuild(atom, (x or ZERO for x in args))
        if (found := self._looked_up(atom.poly)) is not None or atom.op != "//":
            return found
        for fine, y in self.known.items():  # x // 8 tells x // 64.
            if fine.atom and (binding := self._refinement(atom, fine.atom)):
                return apply("//", y + binding["s"], binding["k"])
        return None

    def _refinement(self, coarse: Atom, fine: Atom) -> dict[str, Poly] | None:
        """The `s` and `k` for which `coarse` is ``(fine + s) // k``."""
        found = refinement(coarse, fine, self.loops) if fine.op == "//" else None
        if found is None or self.loops.moves(found["s"]) or self.loops.moves(found["k"]):
            return None
        return (
            found
            if RULES["reuse-quotient"].allows(found, self.normaliser.prover.nonnegative)
            else None
        )

    def parted(self, x: Poly) -> tuple[dict[Monomial, Poly], Poly]:
        """The known coefficient of each unknown product in `x`, and the known rest."""
        unknown = {atom for atom in x.atoms if self.express(atom.poly) is None}
        terms: dict[Monomial, Poly] = {}
        for m, c in x.ordered:
            key = tuple(atom for atom in m if atom in unknown)
            terms[key] = terms.get(key, ZERO) + Poly({tuple(a for a in m if a not in unknown): c})
        rest = terms.pop((), ZERO)
        return terms, rest

    def value(self, known: Poly) -> Poly:
        """A formula whose atoms are all known, in terms of the outputs."""
        return substitute(known, lambda atom: self.express(atom.poly) or ZERO)

    def proves(self, *claims: Poly) -> bool:
        """Whether each of these formulas is at least 0."""
        return self.holds(apply("and", *(apply("<=", ZERO, x) for x in claims)))

    def holds(self, claim: Poly) -> bool:
        if claim not in self._verdicts:
            if time.monotonic() > self.deadline:
                raise TimeoutError
            condition = write_condition(
                total(claim, lambda x: self.context.proves(write_condition(x)))
            )
            with contextlib.suppress(FusersymError):
                if self._points and not np.all(value_of(condition, self._points)):
                    self._verdicts[claim] = False
                    return False
            self._verdicts[claim] = (
                decide(condition, self.context, seconds=SECONDS / 8).status == "proved"
            )
        return self._verdicts[claim]

    # The steps.

    def _step(self, x: Poly, y: Poly) -> None:
        if x.atom:
            self._open(x.atom, y)
            return
        if fixed := self.loops.fixed(x):
            self.learn(x - fixed, y - fixed)
        terms, rest = self.parted(x)
        u, y = x - rest, y - self.value(rest)
        if len(terms) == 1 and (not rest or u not in self.known):
            [(m, g)] = terms.items()
            if g in (ONE, -ONE) or self.holds(compare("==", g * g, ONE)):
                self.learn(Poly({m: 1}), y * self.value(g))
            elif self.holds(compare("!=", g, ZERO)):
                self.learn(Poly({m: 1}), apply("//", y, self.value(g)))
        if terms and not (len(terms) == 1 and Poly({next(iter(terms)): 1}) in self.known):
            self._digits(u, y, terms.values(), rest)

    def _digits(self, u: Poly, y: Poly, scales: Iterable[Poly], rest: Poly = ZERO) -> None:
        """`rest` was beside `u`, and may be what keeps its low digit in range."""
        variants = [u, *(_branch(u, n) for n in (1, 2))]
        scales = [*scales, *(g for x in variants[1:] for g in self.parted(x)[0].values())]
        positive = [-g if g.ordered[-1][1] < 0 else g for g in dict.fromkeys(scales)]
        radices = [*positive, *(gcd(a, b) for a, b in itertools.combinations(positive[:8], 2))]
        radices += [Poly({m: abs(c)}) for g in positive if len(g) > 1 for m, c in g.ordered]
        for g in dict.fromkeys(g for g in radices if g != ONE):
            for whole in dict.fromkeys(divide(x, g)[0] for x in variants):
                for q in _parts(whole):
                    r = u - g * q
                    for low in self._starts(r, g, -rest, -divide(rest, g)[1]) if r else ():
                        if self.proves(r - low, g - 1 - r + low):
                            above, radix = y - self.value(low), self.value(g)
                            self.learn(q, apply("//", above, radix))
                            self.learn(r, apply("%", above, radix) + self.value(low))
                            return

    def _starts(self, x: Poly, d: Poly, *others: Poly) -> Iterator[Poly]:
        """Where a window of `d` values that holds `x` might begin."""
        prover = self.normaliser.prover
        ranges = {v: prover.ranges[v] for v in self.inputs if self.express(v.poly) is None}
        low = SymbolicIntervals(ranges, lambda y: prover.nonnegative(self.form(y))).of(x)[0]
        starts = [ZERO, *([] if low is None else [self.form(low)]), *others, ONE - d]
        return (y for y in dict.fromkeys(starts) if not self.parted(y)[0])

    def _open(self, atom: Atom, y: Poly) -> None:
        """What the value of an atom tells of its operands."""
        if all(self.express(x) is not None for x in atom.args):
            return
        match atom.op:
            case "()":
                self.learn(atom.args[0], y)
            case "%" if self.express(atom.args[1]) is not None and self.proves(atom.args[1] - 1):
                self._remainder(atom.args[0], atom.args[1], y)
            case "//" if (low := self.express(apply("%", *atom.args))) is not None:
                if (d := self.express(atom.args[1])) is not None and self.proves(atom.args[1] - 1):
                    self.learn(atom.args[0], d * y + low)
            case "/" if (d := self.express(atom.args[1])) is not None:
                self.learn(atom.args[0], d * y)
            case "^":
                values = [self.express(x) for x in atom.args]
                unknown = [x for x, value in zip(atom.args, values, strict=True) if value is None]
                self.learn(apply("^", *unknown), apply("^", y, *filter(None, values)))
                for g in self.normaliser.prover.powers_near(*unknown) if unknown[1:] else ():
                    high = self.form(apply("//", atom.poly, g))
                    if not self.parted(g)[0] and all(a.op != "^" for a in walk(high)):
                        self.learn(high, apply("//", y, self.value(g)))
            case "if":
                self._digits(atom.poly, y, ())

    def _remainder(self, x: Poly, d: Poly, y: Poly) -> None:
        _, rest = self.parted(x)
        u, y, modulus = x - rest, y - self.value(rest), self.express(d) or ONE
        scale = (
            content(u).ordered[0][1] * (-1 if all(c < 0 for c in u.terms.values()) else 1)
            if u
            else 1
        )
        if scale == -1 or (d.is_constant and math.gcd(scale, d.offset) == 1):
            u, y = (
                divide(u, constant(scale))[0],
                y * (-1 if scale == -1 else pow(scale, -1, d.offset)),
            )
        for low in self._starts(u, d, -rest):
            if self.proves(u - low, d - 1 - u + low):
                start = self.value(low)
                self.learn(u, apply("%", y - start, modulus) + start)
                return
        quotients = [
            (q.atom.args, z) for q, z in self.known.items() if q.atom and q.atom.op == "//"
        ]
        if (z := self.express(apply("//", u, d))) is not None:
            quotients.insert(0, ((u, d), z))
        for (v, a), z in quotients:  # v // a is known, and u is v but for something that is known.
            times = ratio(self.form(d), self.form(a))
            if (
                times is not None
                and self.express(v) is None
                and (radix := self.express(a)) is not None
            ):
                gap = self.express(divide(self.form(v - u), self.form(a))[1])
                if gap is not None and self.proves(a - 1):
                    self.learn(v, radix * z + apply("%", y + gap, radix))

    # Other forms of the equations.

    def _simplified(self) -> Iterator[tuple[Poly, Poly]]:
        for x, y in self.known.items():
            yield expand(read(self.context.simplify(write(x))), self.loops.variables), y

    def _in_digits(self) -> Iterator[tuple[Poly, Poly]]:
        """Beside ``i // d``, `i` itself is written as ``d*(i // d) + i % d``."""
        for x, y in self.known.items():
            x = self.form(x)
            quotients = [atom for atom in x.atoms if atom.op == "//"]
            quotients.sort(key=lambda q: sum(self._refinement(q, p) is not None for p in quotients))
            for n, q in enumerate(quotients):
                finer = ((p, b) for p in reversed(quotients[:n]) if (b := self._refinement(q, p)))
                v, d = next(((p.poly + b["s"], b["k"]) for p, b in finer), q.args)
                if (times := scale_between(v, x, self.loops)) is not None:
                    x += times * (d * q.poly + apply("%", v, d) - v)
            yield x, y

    def _eliminated(self) -> Iterator[tuple[Poly, Poly]]:
        """From ``i + j`` and ``i - j``, a multiple of each."""
        sums = [(x, y, self.parted(x)[0]) for x, y in self.known.items()]
        for (x, y, ours), (u, z, theirs) in itertools.combinations(sums[:8], 2):
            for m in [m for m in ours if m in theirs][:1]:
                a, b = theirs[m], ours[m]
                yield x * a - u * b, y * self.value(a) - z * self.value(b)

    # Cases.

    def _test(self, known: bool) -> Poly | None:
        """A condition on which some unknown part depends."""
        for atom in walk(*self.known):
            tests = [atom.args[0]] if atom.op == "if" else []
            if atom.op == "%" and atom.args[1] == constant(2) and known:  # It may flip a sign.
                tests = [compare("==", atom.poly, ZERO)]
            if atom.op in ("min", "max") and not known:
                a, b = first_and_rest(atom)
                tests = [compare("<=", a, b)]
            for test in tests:
                if (self.express(test) is not None) == known and not self.form(test).is_constant:
                    return test
        return None

    def _by_cases(self, test: Poly, splits: int) -> Solution | None:
        solutions = []
        for case, truths in _cases(test):
            context = self.context.assuming(write_condition(case))
            solver, equations = _Solver(context, self.inputs, self.outputs, self.deadline), {}
            for x, y in reversed(self.known.items()):
                equations[transform(x, truths)] = y
            atom = expand(case).atom
            if atom and atom.op in ("<=", "==") and solver.proves(-atom.args[1]):
                equations[atom.args[1]] = ZERO  # What is tested has only one value in this case.
            if (solution := solver.solved(dict(reversed(equations.items())), splits - 1)) is None:
                return None
            solutions.append(solution)
        first, second = solutions
        if (selector := self.express(test) or self._selector(test, first)) is None:
            return None
        return {v: apply("if", selector, first[v], second[v]) for v in self.inputs}

    def _selector(self, test: Poly, first: Solution) -> Poly | None:
        """A test of the outputs, proved to hold just for those of the first branch."""
        proves = self.normaliser.holds
        first = {v: total(x, proves) for v, x in first.items()}
        premises = [read(x) for x in Domain(self.context).premises if self.loops.moves(read(x))]
        returns = [compare("==", x, y.poly) for y, x in self.outputs.items()]
        for parts in ([test], [test, *premises], [test, *premises, *returns]):
            selector = transform(apply("and", *parts), first)
            taken = expand(transform(selector, self.outputs))
            if self.holds(apply("or", test, negation(taken))):
                return selector
        return None


def _cases(test: Poly) -> Iterator[tuple[Poly, dict[Atom, Poly]]]:
    """Where a test holds, and where not, each with the atoms whose values that gives."""
    bits = (x for x in walk(test) if x.op == "%" and x.args[1] == constant(2))
    bit = next((x for x in bits if compare("==", x.poly, ZERO) in (test, negation(test))), None)
    for case in (test, negation(test)):
        truths = {x.atoms[0]: constant(int(x == case)) for x in (test, negation(test))}
        if bit is None:
            yield case, truths
        else:
            truths[bit] = ZERO if case == compare("==", bit.poly, ZERO) else ONE
            yield apply("==", bit.poly, truths[bit]), truths


def _branch(x: Poly, n: int) -> Poly:
    """`x` with each conditional replaced by its first or its second branch."""
    return substitute(x, lambda atom: _branch(atom.args[n], n) if atom.op == "if" else atom.poly)


def _parts(x: Poly) -> Iterator[Poly]:
    """Sums of some of the terms of `x`, the most first."""
    terms = x.ordered
    for count in range(len(terms), 0 if len(terms) <= 4 else len(terms) - 1, -1):
        yield from map(Poly, map(dict, itertools.combinations(terms, count)))
