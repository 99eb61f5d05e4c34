"""What one training step asks of a card under the real CuPy, uncaptured and replayed. It needs no GPU."""

import argparse
import json
import os
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from unittest import mock

import numpy as np
from hollow_card import Account, plug_in

import scratchnet as sn
from scratchnet.backend.gpu import Gpu

SETTLING_STEPS = 3  # tracing, capture and its check come before these are over


class Counted(Exception):
    """It ends `fit` before the epoch's scores are read."""


def settled_step(card, recipe, device):
    """From the start of one batch to the start of the next, so with the feed's and the tally's work."""

    class Accountant(sn.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs):
            if batch > SETTLING_STEPS:
                raise Counted
            card.account = Account()

    labels = np.arange(recipe.batch_size * (SETTLING_STEPS + 2)) % 10
    images = np.ones((len(labels), 28, 28, 1), np.uint8)
    with suppress(Counted):
        recipe.model(device=device).fit(images, labels, recipe.batch_size, verbose=0, callbacks=[Accountant()])
    step, card.account = card.account, Account()
    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=sn.recipes.RECIPES)
    parser.add_argument("capability", help="such as 7.5 for a T4, or 9.0 for an H100")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--without-nvmath", action="store_true", help="hide it from scratchnet")
    options = parser.parse_args()
    card, recipe = plug_in(map(int, options.capability.split("."))), sn.recipes.get(options.recipe)
    if options.without_nvmath:
        import_module("cupy_backends.cuda.libs.cublas")  # this CuPy's own products need it, unlike those of 14.0
        sys.modules.update(dict.fromkeys(["nvmath", "nvmath.bindings", "nvmath.bindings.cublas"]))
    with mock.patch.object(Gpu, "repeating", lambda self, run, *_, **__: run), warnings.catch_warnings(action="ignore"):
        steps = {"uncaptured": settled_step(card, recipe, "gpu")}
    with warnings.catch_warnings(record=True, action="always") as caught:
        steps["default"] = settled_step(card, recipe, "gpu")
    remarks = {"faults": card.faults, "warnings": [str(each.message) for each in caught]}
    if options.json:
        print(json.dumps({name: vars(step) for name, step in steps.items()} | remarks))
        return
    for name, step in steps.items():
        print(f"{name}: {step.launches.total()} launches, {step.flop / 1e9:.1f} GFLOP, stalls {dict(step.stalls)}")
        print(*(f"{times:6} {kernel}" for kernel, times in step.launches.most_common()), sep="\n")
    print(remarks)


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)
