"""Which language some text is in, if the user does not say."""

import re
from typing import Literal

from fusersym.errors import FormulaError
from fusersym.symbolic.limits import MAX_LENGTH, brief
from fusersym.symbolic.reading.source import QUOTED, Source

Language = Literal["python", "c", "triton"]
LANGUAGES = ("python", "c", "triton")

_DIRECTIVE = (
    r"^\ufeff?[^\S\n]*\#(?:(?:define|include|pragma|ifn?def|undef)\b|[ ]+define[ ]+[A-Z_]{2})"
)
_TYPE = r"(?:unsigned|signed|int|long|short|bool|auto|size_t|u?int\d+_t|const|constexpr|float|void)"
#: Quoted names, strings, and what can only be a comment.
_PROSE = re.compile(
    rf"""{QUOTED} | \"\"\".*?\"\"\" | "[^"\n]*" | '[^'\n]*' | (?<=/\*).*?\*/
      | (?P<kept> {_DIRECTIVE} ) | \#[^\n]* | (?P<comment> (?:^|[;{{}}]) [^\S\n]* ) //[^\n]*""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_DECLARES = re.compile(rf"\b{_TYPE}\s+(?!if\b|else\b|and\b|or\b|where\b)[^\W\d]|{_DIRECTIVE}", re.M)
_ONLY_C = re.compile(
    rf"""\? | !(?!=) | (?<!:)::(?=[^\W\d]) | /\* | \b\d\w*[uU][lL]*\b | \bsizeof\b | \bstatic_cast\b
      | \(\s*{_TYPE}\s*\)\s*[\w(~-]""",
    re.VERBOSE,
)
_ONLY_PYTHON = re.compile(r"\*\*|\b(?:math|np|sympy)\.|\b(?:floor|ceiling)\(|:[^\S\n]*$", re.M)
_SHARED = re.compile(r"&&|\|\||;|\b\d\w*[lL]\b")
_NOT_C = re.compile(r"//|\*\*|`|\b(?:and|or|not|where|if|True|False)\b|[<>]=?[^&|<>=]*[<>]")
_SLASH = re.compile(r"(?<!/)/(?!/)")
#: A ``//`` after an operand, on a line where C would not have a comment there.
_FLOOR = re.compile(
    r"^(?!\ufeff?[^\S\n]*(?:#|(?:if|else|for|while|template|static|inline|void|__\w+__)\b))"
    r"(?:(?!//).)*?[\w)\]`][^\S\n]*(//)(.*)",
    re.MULTILINE,
)


def checked_language(language: str | None) -> Language | None:
    if language is None or language in LANGUAGES:
        return language  # type: ignore[return-value]
    raise FormulaError(f"Unknown language {brief(language)}; choose from {', '.join(LANGUAGES)}.")


def guess(source: Source) -> Language | Literal["mixed"]:
    """Mixed text is Python's but for a few of C's signs, as in ``i // 4 < N && j < 3``."""
    code = _code(source.text)
    if re.search(r"\btl\.\w", code):
        return "triton"
    declares, floor = _DECLARES.search(code), _FLOOR.search(code)
    if declares or _ONLY_C.search(code):
        is_comment = declares and floor and ";" not in floor[2] and ";" in code[floor.end() :]
    elif _ONLY_PYTHON.search(code):
        return "python"
    elif _SLASH.search(code) or (
        ";" in code and not floor and not re.search(r"\bif\b(?!\s*\()", code)
    ):
        is_comment = False
    else:
        return "mixed" if _SHARED.search(code) else "python"
    if floor and not is_comment:
        source.fail(
            floor.start(1),
            "In C this // begins a comment, and in Python it divides. Write all of the text in one "
            "language, or name it with language=",
        )
    return "c"


def stated_or_c(language: str | None, *code: object) -> str | None:
    """C, if each text is mixed but has nothing that only Python has, as ``i % 4 == 1 && j < 3``."""
    texts = [x for x in code if isinstance(x, str) and len(x) <= MAX_LENGTH]
    if language is not None or not texts:
        return language
    is_plain = all(
        not _NOT_C.search(re.sub("<<|>>", "+", x)) and guess(Source(x)) == "mixed" for x in texts
    )
    return "c" if is_plain else None


def _code(text: str) -> str:
    """The text with its prose blanked out. Offsets stay as they are."""

    def blanked(match: re.Match[str]) -> str:
        kept = match["kept"] or match["comment"] or ""
        return kept + re.sub(r".", "x" if match[0][0] == "`" else " ", match[0][len(kept) :])

    return _PROSE.sub(blanked, text)
