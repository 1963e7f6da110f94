"""The hook through which a value of any layer shows itself in a notebook."""


class Displayed:
    """Jupyter shows a subclass as the report that ``explain.views`` makes of it."""

    def _repr_html_(self) -> str:
        from fusersym.explain.views import view

        return view(self).html()
