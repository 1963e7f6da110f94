"""``torch.compile`` finds the backend of an installed wheel, with no import of it."""

import sys
from pathlib import Path

import torch

x = torch.randn(5, 7)
torch.testing.assert_close(torch.compile(torch.sigmoid, backend="fusersym")(x), x.sigmoid())
assert Path(sys.modules["fusersym.pytorch.backend"].__file__).is_relative_to(sys.prefix)
print("Torch finds the backend.")
