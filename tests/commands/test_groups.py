"""Validation on whole writers."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competitions import QUICKLY, bands, members, pixel_table, run

import scratchnet as sn
from scratchnet.analysis import accuracy_interval, group_accuracy
from scratchnet.experiments import validation

WRITERS = np.array(["w1", "w2", "<w3>", "w4", "w5"])[np.arange(60) // 3 % 5]


@pytest.fixture
def with_writers(data):
    images, labels = bands(60)
    pixel_table(images, Writer=WRITERS, label=labels).to_csv(data / "train.csv", index=False)
    pixel_table(images[:3], Writer=WRITERS[:3]).to_csv(data / "test.csv", index=False)
    return data


def test_folds_hold_out_each_writer_whole_and_the_report_scores_each(with_writers):
    run(
        "train",
        "--data",
        with_writers,
        "--out",
        "out",
        "--group-column",
        "writer",
        "--folds",
        2,
        "--epochs",
        1,
        *QUICKLY,
    )
    table, model = pd.read_csv("out/validation.csv"), sn.load_model("out/model.npz")
    assert list(table["group"]) == list(WRITERS)
    first = members(model)[0].predict(bands(60)[0], verbose=0)
    in_first_fold = np.isclose(first, table.filter(like="p(").to_numpy(), rtol=1e-4, atol=0).all(axis=1)
    assert sorted(pd.Series(in_first_fold).groupby(WRITERS).mean()) == [0, 0, 1, 1, 1]
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert "test_accuracy" not in metrics  # its writers were not taken for labels
    assert metrics["val_accuracy_interval"][0] <= metrics["val_accuracy"] <= metrics["val_accuracy_interval"][1]
    assert all(text in Path("out/report.html").read_text("utf-8") for text in ("&lt;w3&gt;", "over 5 held-out writers"))


@pytest.mark.parametrize(
    ("options", "by_writer"),
    [(("--recipe", "quick"), True), (("--recipe", "quick", "--group-size", 0), False), ((), True)],
)
def test_every_recipe_holds_out_the_writers_of_a_recognised_file(
    no_report, data, monkeypatch, capsys, options, by_writer
):
    checksum = hashlib.sha256(bands(60)[0].tobytes()).hexdigest()
    monkeypatch.setitem(validation.CHECKSUMS, "X_kannada_MNIST_train-idx3-ubyte.gz", checksum)
    monkeypatch.setattr(validation, "KANNADA_ROWS_PER_WRITER", 6)
    run("train", "--data", data, "--out", "out", "--epochs", 1, *options)
    assert ("Validating on whole writers" in capsys.readouterr().out) == by_writer
    assert (len(set(pd.read_csv("out/validation.csv")["row"] // 6)) == 1) == by_writer


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--group-size", 20, "--folds", 4), "4 folds needs at least 4 groups, but there are 3"),
        (("--group-size", 60), "at least 2 groups, but there are 1"),
        (("--group-column", "author"), "no group column called 'author'"),
    ],
)
def test_impossible_groups_are_explained(data, capsys, options, message):
    with pytest.raises(SystemExit, match="1"):
        run("train", "--data", data, *options)
    assert message in capsys.readouterr().err


def test_groups_that_are_classes_are_refused(capsys):
    images, labels = bands(60)
    np.savez("sorted.npz", images=images[labels.argsort()], labels=np.sort(labels))
    with pytest.raises(SystemExit, match="1"):
        run("train", "--data", "sorted.npz", "--group-size", 20)
    assert "leaves no training image of class" in capsys.readouterr().err


def test_the_interval_of_equal_groups_is_the_usual_t_interval():
    right = np.concatenate([np.arange(100) < count for count in (80, 84, 88)])
    by_group = group_accuracy(np.ones(300), right, np.arange(300) // 100)
    half_width = 4.303 * 0.04 / 3**0.5
    assert accuracy_interval(by_group) == pytest.approx((0.84 - half_width, 0.84 + half_width), abs=1e-3)
