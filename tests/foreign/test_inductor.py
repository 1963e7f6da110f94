"""Some kernels that TorchInductor, of PyTorch 2.13, wrote for the models in inductor.py."""

import json

import numpy as np
import pytest

import fusersym as fs
from tests.foreign.support import KERNELS

CALLS = [json.loads(x) for x in (KERNELS / "inductor.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("call", CALLS, ids=range(len(CALLS)))
def test_is_proved_unless_an_index_is_data_or_an_output_is_short(call):
    call = dict(call)
    if call.pop("outcome") != "proved":
        assert "depends on data loaded at line" in str(fs.read_kernel(**call).verify())
        return
    kernel = fs.read_kernel(**call)
    assert kernel.verify().ok
    name, length = list(call["buffers"].items())[-1]
    sizes = {size.name: 3 for size in kernel._built.program.sizes}
    rows = kernel.accesses(name, **sizes)
    written = np.sort(rows["offset"][rows["write"]])
    np.testing.assert_array_equal(written, np.arange(fs.evaluate(length, **sizes)))
    short = call | {"buffers": call["buffers"] | {name: f"{length} - 1"}}
    assert fs.read_kernel(**short).verify().status == "refuted"
