"""The code that people read is the code that runs: `fit` follows an edit, and `gradcheck` sees a wrong one."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import SPARSE, assert_same_weights, blobs
from mutation import edit

import scratchnet as sn
from scratchnet import layers
from scratchnet.layers import conv, pooling

MISTAKES = {
    "max_pooling2d": (pooling.max_pool_backward, "return dpadded", "return 0 * dpadded"),
    "conv2d": (conv.col2im, "dpadded[tap] +=", "dpadded[tap] ="),
    "batch_normalization": (layers.BatchNormalization.backward, " - x_hat * mean_dy_x_hat", ""),
    "relu": (layers.ReLU.backward, "dy * positive", "dy"),
    "dropout": (layers.Dropout.backward, " / (1 - self.rate)", ""),
    "dense": (layers.Softmax.backward, "y * (dy - (dy * y).sum(axis=-1, keepdims=True))", "y * dy * (1 - y)"),
}
OTHER_EDITS = [
    (conv.im2col, "window.taps()", "window.taps()[::-1]"),
    (layers.Conv2D.forward, "z + self.bias", "-z + self.bias"),
    (layers.Conv2D.convolve, "z = patches @", "z = step.xp.clip(patches, -1, 1) @"),
    (layers.ReLU.forward, "step.xp.maximum(x, 0)", "abs(x)"),
    (layers.Softmax.forward, "log_softmax(x,", "log_softmax(x / 2,"),
    (layers.Dense.forward, "z = x @", "z = (2 if x.max() > 0 else 1) * x @"),
    (layers.Dropout.forward, "step.bernoulli(self.seed,", "np.random.rand() * 0 + step.bernoulli(1,"),
    (sn.optimizers.Adam.update, "w -= rate", "w -= 2 * rate"),
]


def trained(eagerly):
    sn.utils.set_random_seed(0)
    stack = [layers.Rescaling(0.01), layers.Conv2D(4, 3, padding="same"), layers.ReLU(), layers.MaxPooling2D()]
    stack += [layers.Conv2D(4, 3, padding="same"), layers.BatchNormalization(), layers.Dropout(0.2), layers.Flatten()]
    model = sn.Sequential([sn.Input((8, 8, 1)), *stack, layers.Dense(3, "softmax")], dtype="float64")
    model.compile(sn.optimizers.Adam(0.01, epsilon=0.01), SPARSE, run_eagerly=eagerly)
    with warnings.catch_warnings(record=True, action="always") as said:
        model.fit(*blobs(24), 8, verbose=0)
    return model, [str(warning.message) for warning in said]


@pytest.mark.parametrize("change", [*MISTAKES.values(), *OTHER_EDITS], ids=lambda change: change[0].__qualname__)
def test_fit_follows_an_edit(monkeypatch, change):
    before, said = trained(eagerly=False)
    assert not said
    monkeypatch.setattr(layers.dropout, "np", np, raising=False)
    edit(monkeypatch, *change)
    (fast, _), (eager, _) = trained(eagerly=False), trained(eagerly=True)
    assert_same_weights(fast, eager, 1e-9)
    assert not np.allclose(fast.get_weights()[0], before.get_weights()[0], atol=1e-4)


def test_one_line_says_that_a_substitute_is_not_used(monkeypatch):
    edit(monkeypatch, *MISTAKES["conv2d"])
    assert trained(eagerly=False)[1] == ["The code of Conv2D has been changed, so it runs with no faster substitute."]


@pytest.mark.filterwarnings("ignore:The code of")
@pytest.mark.parametrize("name", MISTAKES)
def test_gradcheck_names_the_broken_layer(monkeypatch, name):
    edit(monkeypatch, *MISTAKES[name])
    report = sn.gradcheck(trained(eagerly=False)[0], entries=4)
    assert (report.ok, report.wrong_layer) == (False, name)


def test_the_layer_files_know_nothing_of_the_engine():
    pattern = r"(?i)\b(device|gpu|cpu|cuda|cupy|block|buffer|thread|engine|winograd|fourier|fus(e|ed|ion))s?\b"
    files = Path(layers.__file__).parent.glob("*.py")
    assert [(file.name, word) for file in files for word in re.findall(pattern, file.read_text("utf-8"))] == []
