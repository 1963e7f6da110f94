"""The suite of whole models, on a tiny one, with each contender in this process."""

import os
from concurrent.futures import Future
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch
from torch import nn

from fusersym.bench.architectures import Architecture
from fusersym.bench.contenders import EAGER
from fusersym.bench.results import Options
from fusersym.bench.suites import models


class Tiny(Architecture):
    def model(self, *, small=False):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(64, 16), nn.Tanh())

    def step(self, model, inputs):
        return (y := model(inputs["x"])).float().square().sum(), y


TINY = Tiny("tiny", "torch", "", lambda _, *sizes: {"x": torch.randn(sizes)}, 2, 64)


class Pretended:
    """As a process does, it has its own environment and its own compiled model."""

    def __init__(self):
        self.ready = []

    def submit(self, function, *arguments):
        future = Future()
        with patch.dict(os.environ), patch.object(models, "_READY", self.ready):
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)
        return future


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(models, "fresh_process", lambda: nullcontext(Pretended()))
    torch.compiler.reset()
    return lambda: models.run(Options(peers=["eager"], device="cpu", architectures=[TINY]))


def test_each_contender_is_timed(run):
    report = run()
    assert [*report.grid["tiny"]] == [models.OURS_DYNAMIC, models.OURS_STATIC, EAGER]
    assert all(cell.seconds for cell in report.grid["tiny"].values())
    assert "The first step" in report.text and "Geometric mean" in report.text


def test_wrong_gradients_get_no_time(run, monkeypatch):
    def compiled(model, contender):
        return (lambda x: model(x) * 1.1) if contender == models.OURS_STATIC else model

    monkeypatch.setattr(models, "compiled", compiled)
    row = run().grid["tiny"]
    assert row[EAGER].seconds and not row[models.OURS_STATIC].seconds


def test_a_reference_that_fails_says_why(run, monkeypatch):
    monkeypatch.setattr(models, "compiled", lambda model, _: model)
    monkeypatch.setattr(torch, "save", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in run().grid["tiny"][EAGER].detail
