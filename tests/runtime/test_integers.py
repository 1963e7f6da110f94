"""Random Python on sizes gives what it does on plain integers."""

import copy
import itertools
import math
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

import fusersym as fs
from fusersym.frontend.ops.host import Calculator
from fusersym.frontend.ops.operands import operand_of
from fusersym.frontend.ops.trace import Trace
from fusersym.ir import Scalar
from fusersym.ir.sizes import size_value
from tests.support import ar

SCOPE = {"np": np, "math": math, "copy": copy, "pickle": pickle, "Fraction": Fraction}
LEAVES = "m n m n a 0 1 2 3 -2 7 2.5 True np.int64(3) Fraction(5,2)".split()  # noqa: SIM905
BINARY = "+ - * // % / & | ^ < <= == != > and or".split()  # noqa: SIM905
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in BINARY),
    *("(-{})", "(~{})", "(not {})", "abs({})", "int({})", "float({})", "bool({})", "round({})"),
    *("round({}, -1)", "math.ceil({})", "math.gcd({}, {})", "math.isqrt({})", "min({}, {})"),
    *("({} << {} % 5)", "({} >> {} % 5)", "({} ** ({} % 4 - 1))", "pow({}, 2, 7)", "hash({})"),
    *("divmod({}, {})[1]", "({} if {} else {})", "({} in ({}, 4))", "({} in {{2, 3, {}}})"),
    *("{{1: 5, 4: 6}}.get({}, 7)", "(({} > {}) is True)", "({} < {} <= {})", "sum([{}, {}])"),
    *("len(str({}))", "len(repr([{}]))", "int(format({}, '03d')[-1])", "len('%d' % {})"),
    *("len(range({} % 9))", "len([0] * ({} % 9))", "'abcdefgh'.index('abcdefgh'[{} % 8])"),
    *("isinstance({}, int)", "isinstance({}, float)", "({}).bit_length()", "({}).real"),
    *("copy.deepcopy({})", "pickle.loads(pickle.dumps({}))", "np.maximum({}, {})", "np.ndim({})"),
    *("np.isscalar({})", "np.array([{}, {}]).sum()", "np.int32({} % 99)", "complex({}).real"),
]


def drawn(dice, depth, leaves=LEAVES):
    if not depth or dice.random() < 0.15:
        return dice.choice(leaves)
    form = dice.choice(FORMS)
    return form.format(*(drawn(dice, depth - 1, leaves) for _ in range(3)))


def outcome(function, *args):
    try:
        value = function(*args)
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError, fs.FusersymError):
        return None
    return value


def traced(function, m, n, a):
    """A function of the sizes and the scalar, which gives None where the trace does not hold."""
    trace = Trace()
    x, scalar = trace.tensor("x", (m, n), np.dtype("f4")), trace.scalar("a", a)
    with trace.running():
        result = function(*x.shape, scalar)
        if isinstance(result, fs.Tensor) or result is None:
            return None
        kind = result.__class__
        operand = operand_of(result, trace) if kind is not Fraction else result
    trace.closed = True

    def replay(*values):
        sizes = dict(zip(x.extents, values, strict=False))

        def compute(scalar):
            return Calculator(trace.inputs[1:], [scalar], sizes)([values[2]])[0]

        if not all(outcome(size_value, fact, sizes) for fact in trace.facts):
            return None
        if any(
            outcome(lambda g=g: [g.question(compute(g.scalar))]) != [g.answer] for g in trace.guards
        ):
            return None
        return compute(operand) if type(operand) is Scalar else operand

    return replay


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_a_trace_agrees_wherever_it_claims_to_hold(seed):
    dice, compared, refused, general = random.Random(seed), 0, 0, 0
    for _ in range(400):
        text = drawn(dice, 3)
        function = eval(f"lambda m, n, a: {text}", SCOPE)
        first = dice.randint(2, 6), dice.randint(2, 6), dice.randint(-2, 3)
        if outcome(function, *first) is None:
            continue
        if (replay := outcome(traced, function, *first)) is None:
            refused += 1
            continue
        for values in [first, *itertools.product((2, 3, 4, 12), (2, 3, 5), (-1, 0, 3))]:
            found, expected = outcome(replay, *values), outcome(function, *values)
            assert values != first or found is not None, text
            if found is not None and expected is not None:
                assert (type(found), repr(found)) == (type(expected), repr(expected)), (
                    text,
                    values,
                )
                compared += 1
                general += values != first
    assert refused < 8 and general > compared / 2


@pytest.mark.filterwarnings("ignore")
def test_sizes_by_hand_agree_or_raise():
    dice, symbolic = random.Random(0), 0
    for _ in range(1500):
        text = drawn(dice, 2, ["m", "n", "m", "n", "1", "2", "-3", "12", "2.5", "True"])
        if any(word in text for word in ("hash", "{", "str", "repr", "isinstance", " is ", "np.")):
            continue  # by hand a size is also a key, and prints as its name
        function = eval(f"lambda m, n: {text}", SCOPE)
        if (result := outcome(function, *fs.sizes("M N"))) is None:
            continue
        symbolic += hasattr(result, "expr")
        for m, n in itertools.product((0, 1, 2, 7), repeat=2):
            if (expected := outcome(function, m, n)) is not None:
                found = fs.evaluate(result, M=m, N=n) if hasattr(result, "expr") else result
                assert found == expected, (text, m, n)
    assert symbolic > 100


@pytest.mark.parametrize(
    "expression",
    [
        "x if (n > m) == True else x.T",
        "x if (n > m) != True else x.T",
        "x if (n > m) in [True] else x.T",
        "{True: x, False: x.T}[n > m]",
        "x * (n // 3 + (n % 3 > 0)) + int(n > 3) + ((n > 3) & (m > 1))",
        "x[:, n & 1 :] * (n & 31) + (n << 1) + (n ^ m)",
        "x * int(f'{m}') + len(str(x.shape))",
        "x * sum(np.ogrid[:m, :n])",
        "x * np.mgrid[:m, :n][1] * np.indices(x.shape)[0]",
        "x * np.linspace(0, n, n) * np.hanning(m)[:, None]",
        "x * (type(n) is int) * (type(a) is float)",
    ],
)
def test_through_a_fused_function(expression):
    f = eval(f"lambda x, a: (lambda m, n: {expression})(*x.shape)")
    fused = fs.fuse(f)
    for x in (ar(2, 4), ar(12, 3), ar(2, 4)):
        np.testing.assert_array_equal(fused(x, 0.5), f(x, 0.5), strict=True)


def test_a_branch_by_hand_is_refused():
    v = fs.tensor("v", fs.sizes("M N"))
    m, n = v.shape
    for ask in (lambda: n % 2 == 0, lambda: n % 2 or m, lambda: m / 2 == n / 2, lambda: n & 1):
        with pytest.raises(fs.FusersymError):
            bool(ask())
    k = fs.lower(fs.Schedule(fs.Fusion([v], [copy.copy(v) * (n % 2 == 0) + (n & 6)])))
    for x in (ar(2, 4), ar(2, 7)):
        np.testing.assert_array_equal(k(x), x * (x.shape[1] % 2 == 0) + (x.shape[1] & 6))


def test_a_test_of_the_exact_type_of_an_array_is_refused():
    with pytest.raises(fs.FusersymError, match="Use isinstance"):
        fs.fuse(lambda x: x + (type(x) is np.ndarray))(ar(3))
