"""Integer expressions, ranges, facts, rewrite rules, parsing and printing."""

from fusersym.symbolic.conditions import (
    Condition,
    all_of,
    conjuncts,
    equal,
    less,
    less_equal,
    matched_by_name,
    negate,
)
from fusersym.symbolic.convert import to_condition, to_expr
from fusersym.symbolic.derivation import Derivation, derivation_of, derive
from fusersym.symbolic.evaluation import compile_expressions, evaluate
from fusersym.symbolic.functions import CeilDiv, Div, Expr, Max, Min, Mod, Xor, symbol
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.simplifier.problem import simplify, size_facts
from fusersym.symbolic.size import Size, sizes
from fusersym.symbolic.styles import formula
from fusersym.symbolic.text.naming import name_subexpressions
from fusersym.symbolic.text.printer import Code, Level, Printer
