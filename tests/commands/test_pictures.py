"""Training on pictures, and giving them to the model again by every route."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competitions import day_or_night, disc, photo, run, write_pictures
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import scratchnet as sn

pytestmark = pytest.mark.usefixtures("no_report")

BRIEFLY = ("--recipe", "sprint", "--epochs", 10)
DIGITS = sn.data.generated_digits(200)


def digit(kind, rng):
    return Image.fromarray(rng.choice(DIGITS.images[DIGITS.labels == kind])[..., 0])


def drawing(kind, rng):
    """Black on transparency, of any size and anywhere."""
    picture = Image.new("RGBA", tuple(rng.integers(60, 90, 2)))
    picture.paste("black", tuple(rng.integers(0, 18, 2).tolist()), digit(kind, rng).resize((42, 42)))
    return picture


def metrics():
    return json.loads(Path("out/metrics.json").read_text())


@pytest.mark.parametrize(
    ("draw", "options", "decision"),
    [
        (photo, (), "16x16x3 as photos"),
        (disc, (), "16x16x3 as photos"),
        (day_or_night, (), "16x16x1 as photos"),
        (digit, (), "28x28x1 as single digits"),
        (drawing, ("--pictures", "digits"), "28x28x1 as single digits"),
    ],
)
def test_the_submission_and_evaluate_are_as_right_as_validation(capsys, draw, options, decision):
    write_pictures("data/train", draw, 90)
    write_pictures("data/test", draw, 12, flat=True)  # the first of the training pictures again
    run("train", "--data", "data", "--out", "out", *BRIEFLY, *options)
    assert f"Pictures are prepared at {decision}" in capsys.readouterr().out
    submission = pd.read_csv("out/submission.csv")
    assert (metrics()["val_accuracy"], list(submission["label"])) == (1, list(submission["id"].str[0]))
    run("evaluate", "out/model.npz", "data/train")
    assert "Accuracy: 100.00% of 90" in capsys.readouterr().out


@settings(max_examples=12)
@given(
    draw=st.sampled_from([photo, disc, day_or_night, digit, drawing]),
    pictures=st.sampled_from([None, "photos"]),
    suffix=st.sampled_from(["png", "tif", "webp"]),
    seed=st.integers(0, 99),
)
def test_a_picture_gets_the_same_probabilities_by_every_route(tmp_path_factory, draw, pictures, suffix, seed):
    root = tmp_path_factory.mktemp("routes")
    write_pictures(root / "data/train", draw, 12, suffix=suffix, seed=seed)
    shutil.copytree(root / "data/train", root / "data/val")
    picture = root / f"data/train/a/a0.{suffix}"
    for folder in ("data/test", "listed", "among others"):
        write_pictures(root / folder, draw, 2, flat=True, seed=seed + 1)
        shutil.copy(picture, root / folder / f"0.{suffix}")
    draw(1, np.random.default_rng(seed)).resize((99, 50)).save(root / "among others/large.png")
    (root / "listed/labels.csv").write_text("id,label\n0,a\na0,a\nb1,b\n")
    options = sn.experiments.Settings(
        root / "data", recipe="sprint", epochs=3, lr=0.002, out=root / "out", pictures=pictures
    )
    with sn.experiments.Experiment(options, data := sn.experiments.given_data(options)) as experiment:
        experiment.write_model(experiment.train())
    model = sn.load_model(root / "out/model.npz")

    inputs = [part.images[0] for part in (data.train, data.val, data.test)]
    answers = [experiment.outcome.held_out.filter(like="p(").to_numpy()[0]]
    zipped = shutil.make_archive(root / "packed", "zip", root / "data/train")
    for path in (
        picture,
        picture.parent,
        root / "data/train",
        root / "data",
        root / "listed",
        root / "among others",
        zipped,
    ):
        inputs.append(sn.data.read_for_model([path], model.input_shape, model.pixel_style).images[0])
        run("predict", root / "out/model.npz", path, "--probabilities", "--out", root / "p.csv")
        answers.append(pd.read_csv(root / "p.csv", index_col=0).to_numpy()[0])
    np.testing.assert_array_equal(inputs, [inputs[0]] * len(inputs))
    np.testing.assert_allclose(answers, model.predict(np.stack(inputs[:1] * len(answers)), verbose=0), atol=1e-5)


@pytest.mark.parametrize("recipe", ["quick", "sprint", "compact4"])
def test_240_photos_are_enough_with_no_option(recipe):
    write_pictures("data/train", photo, 240, suffix="jpg")
    write_pictures("data/test", photo, 60, suffix="jpg", seed=1)
    run("train", "--data", "data", "--out", "out", "--recipe", recipe)
    assert min(metrics()["val_accuracy"], metrics()["test_accuracy"]) > 0.9


def test_the_datas_own_validation_set_is_used_or_else_scored(capsys):
    write_pictures("data/train", photo, 30)
    write_pictures("data/val", photo, 5, seed=1)
    run("train", "--data", "data", "--out", "out", *BRIEFLY)
    assert sorted(pd.read_csv("out/validation.csv")["id"]) == [
        "a/a0.png",
        "a/a3.png",
        "b/b1.png",
        "b/b4.png",
        "c/c2.png",
    ]
    assert all(Path(file).parents[1] == Path("data/val") for file in pd.read_csv("out/validation.csv")["file"])
    run("train", "--data", "data", "--out", "folds", "--folds", 2, *BRIEFLY)
    assert "Accuracy on the data's own validation set" in capsys.readouterr().out
    Path("data/val/c").rename("data/val/d")
    with pytest.raises(SystemExit, match="1"):
        run("train", "--data", "data", *BRIEFLY)
    assert "class d, which the training set lacks" in capsys.readouterr().err


@pytest.mark.parametrize("out", [(), ("--out", "."), ("--out", "results")])
def test_a_run_inside_the_data_is_not_taken_for_a_class(monkeypatch, capsys, out):
    monkeypatch.chdir(write_pictures("pictures", photo, 12))
    for extra in ((), ("--resume",)):
        run("train", "--data", ".", *BRIEFLY, *out, *extra)
    assert "Resuming the run" in capsys.readouterr().out


def test_pooling_large_pictures_is_said(capsys):
    run("train", "--data", write_pictures("data", photo, 6), "--shape", "96x96", "--recipe", "sprint", "--epochs", 1)
    assert "pools them to 48x48" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names must be Unicode")
def test_names_that_are_not_utf_8_train_to_the_end(monkeypatch):
    monkeypatch.setattr("scratchnet.experiments.outcome.report_html", lambda results: results.settings["data"])
    data = write_pictures(os.fsdecode(b"donn\xe9es"), photo, 12)
    (data / "a").rename(data / os.fsdecode(b"caf\xe9"))
    run("train", "--data", data, "--out", "out", *BRIEFLY)
    assert sn.load_model("out/model.npz").class_names == ["b", "c", r"caf\xe9"]
