"""Sliders that call a function again and show what it returns."""

from collections.abc import Callable, Iterable
from html import escape
from traceback import format_exception_only
from typing import Any

from sympy import Basic

from fusersym.errors import FusersymError
from fusersym.explain.pictures.picture import Picture, extra
from fusersym.explain.report import Report


def explore(function: Callable[..., object], /, **choices: Iterable[Any]) -> "Explorer":
    """A slider for each keyword, over its values, above the result of ``function`` for them.

    Each slider starts at its middle value. If the function raises, the error is shown.
    """
    values = {
        name: list(given) if isinstance(given, Iterable) else [given]
        for name, given in choices.items()
    }
    if empty := [name for name, options in values.items() if not options]:
        raise FusersymError(f"{empty[0]} has no values. Give some, as in {empty[0]}=range(1, 9).")
    return Explorer(function, values)


class Explorer:
    """Its ``sliders``, by name, update the HTML of its ``output``."""

    def __init__(self, function: Callable[..., object], values: dict[str, list[Any]]) -> None:
        widgets, self._function = extra("ipywidgets"), function
        self.sliders = {
            name: widgets.SelectionSlider(
                options=[(str(value), value) for value in options],
                index=len(options) // 2,
                description=name,
                continuous_update=False,
            )
            for name, options in values.items()
        }
        self.output, self._text = widgets.HTML(), ""
        self._box = widgets.VBox([*self.sliders.values(), self.output])
        for keeps_mathjax_out in ("tex2jax_ignore", "mathjax_ignore"):
            self._box.add_class(keeps_mathjax_out)
        for slider in self.sliders.values():
            slider.observe(self._update, "value")
        self._update()

    def _update(self, change: object = None) -> None:
        """A widget would swallow an error, and leave the last result under the new values."""
        try:
            self._show(self._function(**{name: s.value for name, s in self.sliders.items()}))
        except FusersymError as error:
            self._show(Report("Refused", str(error)))
        except BaseException as error:
            self._show(Report("Failed", "".join(format_exception_only(error)).strip()))
            if not isinstance(error, Exception):
                raise

    def _show(self, result: object) -> None:
        self.output.value = f'<div class="jp-RenderedHTMLCommon">{_html(result)}</div>'
        self._text = str(result)

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """A viewer that cannot run widgets shows the present result."""
        still = {"text/plain": self._text, "text/html": self.output.value}
        return {**self._box._repr_mimebundle_(**options), **still}


def _html(result: object) -> str:
    if isinstance(result, tuple | list):
        return "".join(map(_html, result))
    if isinstance(result, Basic):
        result = Report("", result)
    if isinstance(result, Picture):
        return result.html()
    hook = getattr(result, "_repr_html_", None)
    return hook() if hook else f"<pre>{escape(str(result))}</pre>"
