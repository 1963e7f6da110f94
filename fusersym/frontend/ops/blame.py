"""A refusal in the user's terms: their line, and their names for its tensors."""

import inspect
import linecache
import re
from collections.abc import Iterator
from pathlib import PurePath
from traceback import walk_tb
from types import FrameType
from typing import Any

from fusersym.errors import FusersymError
from fusersym.ir import Tensor


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in ("fusersym", "numpy", "contextlib", "functools")


def users_frames() -> Iterator[FrameType]:
    """From the innermost out to the function that is being traced."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "fusersym.frontend.tracing.run":
        yield from [frame] if _is_users(frame) else []
        frame = frame.f_back


def label(tensor: Tensor) -> str:
    """The variable that holds a tensor while a function is traced, or else its own name."""
    trace: Any = tensor._witness
    for frame in users_frames() if tensor._traced else ():
        for name, value in list(frame.f_locals.items()):
            held = value._tensor if hasattr(type(value), "_tensor") else value
            if type(held) is Tensor and trace.memory.stands_for(held, tensor):
                return name
    return tensor.name or ("an array" if tensor._traced else "a tensor")


def _place(frame: FrameType, line: int) -> str:
    file = frame.f_code.co_filename
    text = linecache.getline(file, line, frame.f_globals).strip()
    return (
        f"{PurePath(file).name}, line {line}, in {frame.f_code.co_name}:\n"
        + f"    {text}\n" * bool(text)
    )


def here() -> str:
    """The user's line that is running, to begin a message with."""
    return next((_place(frame, frame.f_lineno) for frame in users_frames()), "")


def located(error: Exception) -> Exception:
    """Our error with the user's line first, and without our frames. NumPy may have wrapped it."""
    ours = error if isinstance(error, FusersymError) else error.__cause__
    *_, (frame, line) = [(None, 0), *(x for x in walk_tb(error.__traceback__) if _is_users(x[0]))]
    if not isinstance(ours, FusersymError):
        for name in _made_on(frame, line) if frame else ():
            error.add_note(
                f"While a function is traced, {name} only stands for an array. If compiled code "
                f"needs the array itself, give it {name}.view(np.ndarray)."
            )
        return error
    if frame and not ours.is_located:
        ours.args, ours.is_located = (_place(frame, line) + str(ours),), True
    return ours.with_traceback(None)


def _made_on(frame: FrameType, line: int) -> list[str]:
    """The variables on a line whose arrays the function made itself."""
    words = re.findall(r"\w+", linecache.getline(frame.f_code.co_filename, line, frame.f_globals))
    return [x for x in dict.fromkeys(words) if hasattr(type(frame.f_locals.get(x)), "_tensor")]
