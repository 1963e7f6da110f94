"""A fused function in a script reaches other processes as a plain function would."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

SCRIPT = """
import pickle, sys
import numpy as np, fusersym as fs

SCALE = 3

@fs.fuse
def scaled(x):
    return np.abs(x) * SCALE

assert pickle.loads(pickle.dumps(scaled)) is scaled
"""


def output_of(script):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output([sys.executable, "-c", script], env=environment)


def test_pickle_sends_the_name():
    assert b"scaled" in output_of(SCRIPT + "sys.stdout.buffer.write(pickle.dumps(scaled, 2))")


def test_cloudpickle_sends_the_code():
    pytest.importorskip("cloudpickle")
    ending = "import cloudpickle; sys.stdout.buffer.write(cloudpickle.dumps(scaled))"
    scaled = pickle.loads(output_of(SCRIPT + ending))
    np.testing.assert_array_equal(scaled(np.array([-1, 2])), [3, 6])
