"""A kernel that takes dependent sums in one pass shows how."""

import pickle

import numpy as np

import fusersym as fs


def entropy(x):
    m = x.max(-1, keepdims=True)
    z = x - m
    s = np.exp(z).sum(-1, keepdims=True)
    return -(np.exp(z) / s * (z - np.log(s))).sum(-1)


def explained(function, length):
    [kernel] = fs.fuse(function).kernels(np.empty((3, length), np.float32), device="cuda")
    return " ".join(str(pickle.loads(pickle.dumps(kernel)).explain()).split())


def test_it_shows_the_summand_its_factors_and_the_rescaling():
    text = explained(entropy, 1 << 22)
    assert text.count("Sums in one pass") == 1
    assert "s takes the sum of F = exp(-m + x)" in text
    assert "u2*exp(u2) exp(b2)/s" in text and "b2 -m + p2" in text
    assert "shift2*sum(exp(u2))*exp(shift2) + sum(u2*exp(u2))*exp(shift2)" in text


def test_short_rows_have_nothing_to_show():
    assert "Sums in one pass" not in explained(entropy, 64)
