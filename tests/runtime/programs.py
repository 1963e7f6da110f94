"""Functions from one line of text, held to what NumPy does with them."""

import numpy as np

import fusersym as fs


def program(text):
    """A function of ``x`` and ``y``. A pilcrow begins a new line."""
    lines = (line.strip() for line in text.split(" ¶ "))
    exec(
        "def f(x, y=None):\n" + "".join(f"    {line}\n" for line in lines),
        scope := {"np": np, "fs": fs},
    )
    return scope["f"]


def holds(text, arguments, device="cpu", rtol=0.0):
    """The results are NumPy's, as is all the memory behind the arguments. Gives the function."""
    plain, ours, theirs = program(text), arguments(), arguments()
    with np.errstate(all="ignore"):
        got, want = (fused := fs.fuse(plain, device=device))(*ours), plain(*theirs)
    assert (got is None) == (want is None)
    pairs = (
        zip(got, want, strict=True)
        if isinstance(want, tuple | list)
        else [(got, want)] * (want is not None)
    )
    memory = (
        [getattr(x, "base", None) if getattr(x, "base", None) is not None else x for x in side]
        for side in (ours, theirs)
    )
    for a, b in (*pairs, *zip(*memory, strict=True)):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind in "biu":
            np.testing.assert_array_equal(a, b)
        else:
            np.testing.assert_allclose(a.astype(float), b.astype(float), rtol, rtol)
    return fused
