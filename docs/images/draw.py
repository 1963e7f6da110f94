"""Draws the picture in the README and the paper. Run it as ``python -m docs.images.draw``."""

from pathlib import Path

import numpy as np

import fusersym as fs

M, N = fs.sizes("M N")
x, b = fs.tensor("x", (M, N), np.float32), fs.tensor("b", (N,), np.float32)
y = (x + b).named("y")
s = fs.Schedule(fs.Fusion([x, b], [y])).merge(y, 0).split(y, 0, 8)
k = fs.lower(s.parallelize(y, 0, "BIDx").parallelize(y, 1, "TIDx"))
k.draw_threads(y, M=3, N=9).save(Path(__file__).with_name("threads.png"))
