"""Sliders that call a function again and show what it returns."""

import base64
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from html import escape
from traceback import format_exception_only
from typing import Any

from sympy import Basic

from fusersym.errors import FusersymError
from fusersym.explain.pictures.picture import DPI, Picture, extra
from fusersym.explain.report import Report

_NO_MATH = "tex2jax_ignore mathjax_ignore"
#: JupyterLab gives this class to the output of a widget that it cannot find, and writes an error.
_WITHOUT_DEAD_WIDGET = (
    "<style>.jp-OutputArea-child:has(> .jupyter-widgets)"
    ":has(+ .jp-OutputArea-child .fusersym-still){display:none}</style>"
)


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
        self.output, self._text = widgets.HTMLMath(), ""
        self._still = f"still-{self.output.model_id}"
        hiding = widgets.HTML(f"<style>.{self._still}{{display:none}}</style>")
        hiding.layout.display = "none"
        self._box = widgets.VBox([*self.sliders.values(), self.output, hiding])
        for keeps_mathjax_out in _NO_MATH.split():
            self._box.add_class(keeps_mathjax_out)
        for slider in self.sliders.values():
            slider.observe(self._update, "value")
        self._update()

    def _update(self, change: object = None) -> None:
        """A widget would swallow an error, and leave the last result under the new values."""
        earlier = _pyplot_figures()
        try:
            result = self._function(**{name: s.value for name, s in self.sliders.items()})
            drawn = [figure for figure in _pyplot_figures() if figure not in earlier]
            self._show(drawn if result is None and drawn else result)
        except FusersymError as error:
            self._show(Report("Refused", str(error)))
        except BaseException as error:
            self._show(Report("Failed", "".join(format_exception_only(error)).strip()))
            if not isinstance(error, Exception):
                raise
        finally:
            for figure in _pyplot_figures():
                if figure not in earlier:
                    extra("matplotlib.pyplot").close(figure)

    def _show(self, result: object) -> None:
        parts = [*_parts(result)]
        html = "".join(html for html, _ in parts)
        self.output.value = f'<div class="jp-RenderedHTMLCommon {_NO_MATH}">{html}</div>'
        self._text = "\n".join(text for _, text in parts)

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """The present result, for a viewer that cannot run widgets."""
        values = ", ".join(f"{name} = {slider.label}" for name, slider in self.sliders.items())
        caption = f'<p class="{_NO_MATH}">{escape(values)}</p>'
        still = f'<div class="fusersym-still {self._still}">{caption}{self.output.value}</div>'
        return {"text/plain": self._text, "text/html": _WITHOUT_DEAD_WIDGET + still}

    def _ipython_display_(self) -> None:
        """The widget, and then a still copy that it hides. A saved notebook keeps only the copy.

        They are two outputs, since a viewer prefers a widget even when it has lost its state.
        """
        display = extra("IPython.display").display
        display(self._box._repr_mimebundle_() | {"text/plain": ""}, raw=True)
        display(self._repr_mimebundle_(), raw=True)


def _pyplot_figures() -> list[Any]:
    """Those that pyplot would show at the end of a cell."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [x.canvas.figure for x in helpers.Gcf.get_all_fig_managers()] if helpers else []


def _parts(result: Any) -> Iterator[tuple[str, str]]:
    """The HTML and the plain text of each thing in a result."""
    if isinstance(result, tuple | list):
        figures = [_figure_of(item) for item in result]  # `plot` gives a list of lines.
        for n, item in enumerate(result):
            if figures[n] is None or figures[n] not in figures[:n]:
                yield from _parts(item)
    elif isinstance(result, Basic):
        yield Report("", result).html(), str(result)
    elif isinstance(result, Picture):
        yield result.html(), result.caption
    elif (figure := _figure_of(result)) is not None:
        figure.savefig(png := io.BytesIO(), format="png", dpi=DPI, bbox_inches="tight")
        yield from _parts(Picture(repr(figure), lambda kind: png.getvalue()))
    elif html := _shown_as("html", result):
        yield html, str(result)
    elif latex := _shown_as("latex", result):
        yield f'<div class="tex2jax_process mathjax_process">{escape(latex)}</div>', latex
    else:
        yield _image(result) or f"<pre>{escape(str(result))}</pre>", str(result)


def _figure_of(result: Any) -> Any:
    """The Matplotlib figure that this is, or is a part of."""
    artists = sys.modules.get("matplotlib.artist")
    return result.figure if artists and isinstance(result, artists.Artist) else None


def _image(result: object) -> str:
    for hook, kind in (("svg", "svg+xml"), ("png", "png"), ("jpeg", "jpeg")):
        if data := _shown_as(hook, result):
            data = data.encode() if hook == "svg" else data
            encoded = data if isinstance(data, str) else base64.b64encode(data).decode()
            return f'<img src="data:image/{kind};base64,{escape(encoded)}">'
    return ""


def _shown_as(kind: str, result: object) -> Any:
    """What one of IPython's display methods gives, less its metadata. It may decline with None."""
    hook = None if isinstance(result, type) else getattr(result, f"_repr_{kind}_", None)
    shown = hook() if callable(hook) else None
    return shown[0] if isinstance(shown, tuple) else shown
