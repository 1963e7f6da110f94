"""The values of formulas, for Python integers or elementwise for NumPy arrays."""

import functools
import inspect
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import sympy
from sympy import Symbol

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read, symbols_in, write, write_condition, write_like
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.convert import only_output, to_formula
from fusersym.symbolic.functions import Expr, Extremum, IntegerFunction, PowerOfTwo, Select
from fusersym.symbolic.intervals import NumericIntervals
from fusersym.symbolic.limits import TOO_GREAT, TOO_MANY_DIGITS, brief
from fusersym.symbolic.names import is_identifier, split_names, unused_names
from fusersym.symbolic.partial import defined, total
from fusersym.symbolic.reading.code import read_code
from fusersym.symbolic.terms import LARGEST_EXPONENT
from fusersym.symbolic.text.printer import Code, Printer

_JOINTS = {sympy.Add: "+", sympy.Mul: "*", sympy.Pow: "**", sympy.And: "&", sympy.Or: "|"}
_OPERANDS_PER_LINE = 50  # Python's compiler recurses over a chain of operators
_RESERVED = ("min", "max", "int", "__debug__")


class NoValue(FormulaError):
    """A formula divides by zero, or has a negative exponent."""


def evaluate(expr: Any, /, **values: Any) -> Any:
    """The value of an expression or a condition, with its symbols bound by name.

    Nothing wraps. An array of numbers is of int64, or of Python's integers if those need more.
    """

    def value(formula: Expr | Condition) -> Any:
        symbols = (s for s in _compiled(formula)[0] if s.name in values)
        return value_of(formula, {s: _integers(s.name, values[s.name]) for s in symbols})

    if not isinstance(expr, str):
        return value(to_formula(expr))
    reading = read_code(expr)
    reading.settle(lambda x: bool(np.all(value(write(total(x))) >= 0)))
    return value(only_output(reading))


def value_of(formula: Expr | Condition, values: Mapping[sympy.Symbol, Any]) -> Any:
    """`evaluate`, for values by symbol that are Python's integers or arrays of integers."""
    try:
        return _eager_value(formula, values)
    except NoValue:  # That may be in a branch which is not taken.
        x = read(formula)
        if not np.all(_eager_value(write_condition(total(defined(x))), values)):
            raise
        return _eager_value(write_like(formula, total(x)), values)


def _eager_value(formula: Expr | Condition, values: Mapping[sympy.Symbol, Any]) -> Any:
    symbols, function = _compiled(formula)
    if missing := [s.name for s in symbols if s not in values]:
        raise FormulaError(f"Cannot evaluate the formula without a value for {', '.join(missing)}.")
    operands = [values[s] for s in symbols]
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    if not arrays:
        return function(*operands)[0]
    try:
        np.broadcast_shapes(*{x.shape for x in arrays})
    except ValueError:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise FormulaError(f"The shapes of the values do not broadcast: {shapes}.") from None
    magnitudes = dict(zip(symbols, map(_magnitude, operands), strict=True))
    intervals = NumericIntervals.within({s: (-most, most) for s, most in magnitudes.items()})
    greatest = intervals.peak(read(formula))
    dtype = np.int64 if greatest is not None and greatest < 2**63 else object
    with np.errstate(divide="raise"):
        [result] = function(*(x if type(x) is int else np.asarray(x, dtype) for x in operands))
    result = np.asarray(result)
    fits = result.dtype == object and result.min(initial=0) >= -(2**63)
    return result.astype(np.int64) if fits and result.max(initial=0) < 2**63 else result


def compile_expressions(
    exprs: Iterable[Expr | Condition], symbols: Iterable[sympy.Symbol]
) -> Callable[..., tuple[Any, ...]]:
    """A function from the values of `symbols`, in order, to the values of `exprs`.

    Its source holds only numbers, operators and names of its own making.
    """
    parameters = list(symbols)
    names = {s: f"v{n}" for n, s in enumerate(parameters)}
    lines: list[str] = []

    def define(source: str) -> str:
        lines.append(f"t{len(lines)} = {source}")
        return f"t{len(lines) - 1}"

    def name(node: Any) -> str:
        if node not in names:
            names[node] = spell(node, [name(arg) for arg in node.args])
        return names[node]

    def spell(node: Any, args: list[str]) -> str:
        if node.is_Symbol:
            raise FormulaError(f"Cannot evaluate the formula without a value for {node.name}.")
        if not args:
            return f"({int(node) if node.is_Integer else bool(node)})"
        if isinstance(node, Extremum):
            return functools.reduce(lambda a, b: define(node.python([a, b])), args)
        if isinstance(node, Select | PowerOfTwo):
            return define(f"{type(node).__name__}({', '.join(args)})")
        if isinstance(node, IntegerFunction):
            return define(node.python(args))
        if not node.is_Relational and type(node) not in _JOINTS:
            raise FormulaError(f"Cannot evaluate {node}: {node.func} is not a known function.")
        joint = f" {node.rel_op if node.is_Relational else _JOINTS[type(node)]} "
        while len(args) > 1:
            args[:_OPERANDS_PER_LINE] = [define(joint.join(args[:_OPERANDS_PER_LINE]))]
        return args[0]

    results = "".join(f"{name(to_formula(expr))}, " for expr in exprs)
    source = "\n".join(
        [
            f"def values({', '.join(f'v{n}' for n in range(len(parameters)))}):",
            "    try:",
            *(f"        {line}" for line in [*lines, f"return ({results})"]),
            "    except (ZeroDivisionError, FloatingPointError):",
            "        raise NoValue('The formula divides by zero at these values.') from None",
        ]
    )
    scope: dict[str, Any] = {"min": _least, "max": _greatest, "NoValue": NoValue}
    scope |= {"Select": _select, "PowerOfTwo": _power_of_two}
    exec(source, scope)
    return scope["values"]


@functools.lru_cache(maxsize=512)
def _compiled(formula: Expr) -> tuple[list[sympy.Symbol], Callable[..., tuple[Any, ...]]]:
    symbols = symbols_in(formula)
    return symbols, compile_expressions([formula], symbols)


def _integers(name: str, value: Any) -> Any:
    """A Python integer, or an array of integers with at least one axis."""
    if type(value) is int and abs(value) < TOO_GREAT:
        return value
    given = np.asarray(value, object if isinstance(value, list | tuple | int) else None)
    if given.dtype == object and all(isinstance(x, numbers.Integral) for x in given.flat):
        given = np.asarray(np.frompyfunc(int, 1, 1)(given), object)
    elif given.dtype.kind not in "iu":
        raise FormulaError(
            f"The value of {name} must be an integer or integers, not {brief(value)}."
        )
    if given.dtype == object and _magnitude(given) >= TOO_GREAT:
        raise FormulaError(f"{TOO_MANY_DIGITS}, but the value of {name} has more.")
    return given if given.ndim else int(given)


def _magnitude(x: Any) -> int:
    return abs(x) if type(x) is int else max(int(x.max(initial=0)), -int(x.min(initial=0)))


def _least(a: Any, b: Any) -> Any:
    return min(a, b) if type(a) is type(b) is int else np.minimum(a, b)


def _greatest(a: Any, b: Any) -> Any:
    return max(a, b) if type(a) is type(b) is int else np.maximum(a, b)


def _select(test: Any, a: Any, b: Any) -> Any:
    if not np.ndim(test):
        return a if test else b
    # With no array to take a type from, the result must not be narrower than what follows needs.
    return np.where(test, np.asarray(a, object) if type(a) is type(b) is int else a, b)


def _power_of_two(k: Any) -> Any:
    if np.any(k < 0):
        raise NoValue("The formula has a negative exponent or shift at these values.")
    if np.any(k > LARGEST_EXPONENT):
        raise FormulaError(f"An exponent or a shift may be at most {LARGEST_EXPONENT:,}.")
    return 1 << k


def python_function(expr: Any, parameters: str | Iterable[str] | None = None) -> Callable[..., Any]:
    """A function of integers for an expression or a condition. Its ``source`` stands alone.

    The function also takes arrays, as `evaluate` does; the source takes only single integers.
    ``parameters`` orders the names, as in ``"bx tx N"``. By default they are sorted. A character
    that Python does not allow in a name becomes ``_``, and a number keeps equal results apart.
    """
    if isinstance(expr, str):
        read_code(expr).settle(lambda x: x.is_constant and x.offset >= 0)
    value = to_formula(expr)
    used = sorted({s.name for s in symbols_in(value)})
    if isinstance(parameters, str):
        parameters = split_names(parameters)
    names = used if parameters is None else list(map(_name, parameters))
    if missing := [name for name in used if name not in names]:
        raise FormulaError(f"The formula also uses {', '.join(missing)}. Add that to parameters.")
    if len(set(names)) < len(names):
        raise FormulaError(f"Two parameters have one name in {', '.join(names)}. List each once.")
    spelled = _identifiers(names)
    signature = ", ".join(spelled[name] for name in names)
    lines = [f"def formula({signature}):"]
    if names:  # NumPy's integers would wrap.
        lines.append(f"    {signature} = {', '.join(f'int({spelled[name]})' for name in names)}")
    source = "\n".join([*lines, f"    return {_Standalone(spelled).print(value)}\n"])
    namespace: dict[str, Any] = {}
    exec(source, namespace)  # It holds only numbers, operators and the identifiers above.
    plain = namespace["formula"]
    plain.source = source

    @functools.wraps(plain)
    def formula(*args: Any, **kwargs: Any) -> Any:
        if all(type(x) is int for x in (*args, *kwargs.values())):
            return plain(*args, **kwargs)
        given = inspect.signature(plain).bind(*args, **kwargs).arguments
        return evaluate(value, **{name: given[spelled[name]] for name in used})

    return formula


class _Standalone(Printer):
    def __init__(self, identifiers: Mapping[str, str]) -> None:
        super().__init__()
        self._identifiers = identifiers

    def symbol(self, symbol: Symbol) -> str:
        return self._identifiers[symbol.name]

    def ceildiv(self, a: Code, b: Code) -> str:
        return f"(-(-{self.enclose(a)} // {self.enclose(b)}))"

    def truncdiv(self, a: Code, b: Code) -> str:
        return f"(lambda x, d: x // d if (x < 0) == (d < 0) else -(-x // d))({a}, {b})"

    def truncmod(self, a: Code, b: Code) -> str:
        return f"(lambda x, d: x % d if (x < 0) == (d < 0) else -(-x % d))({a}, {b})"

    def power_of_two(self, exponent: Code) -> str:
        return f"(1 << {self.enclose(exponent)})"


def _name(parameter: Any) -> str:
    named = parameter if isinstance(parameter, str) else to_formula(parameter)
    return str(getattr(named, "name", named))


def _identifiers(names: list[str]) -> dict[str, str]:
    """A name that Python allows stays as it is."""
    given = {name: name for name in names if _is_allowed(name)}
    for name in (name for name in names if name not in given):
        stem = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        given[name] = next(unused_names(stem if _is_allowed(stem) else f"{stem}_", given.values()))
    return given


def _is_allowed(name: str) -> bool:
    return is_identifier(name) and name not in _RESERVED
