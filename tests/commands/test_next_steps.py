"""After the first submission: own recipes, saved models, more rows, blends and comparisons."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competitions import (
    assert_same_run,
    bands,
    members,
    photo,
    pixel_table,
    refusal,
    run,
    write_competition,
    write_pictures,
)
from helpers import assert_same_weights

import scratchnet as sn
from scratchnet import layers
from scratchnet.analysis import report
from scratchnet.experiments import Experiment, Settings, given_data
from scratchnet.experiments.experiment import _Stopwatch

pytestmark = pytest.mark.usefixtures("no_report")

RECIPES = """
from dataclasses import replace
import scratchnet as sn
from scratchnet.layers import Dense, Flatten, Identity

def tiny():
    return [Flatten(), Dense(8, "tanh")]

class Mine(Identity):
    pass

def with_own_layer():
    return [Mine(), Flatten()]

steady = sn.recipes.Recipe(tiny, 1, sn.optimizers.Adam, 0.05, batch_size=16, epochs=3, validation_split=0.2)
cycling = replace(steady, cycle=sn.recipes.cosine, views=({"zoom": 0.05},))
stopping = replace(steady, patience=1)
not_flat = lambda: [Dense(2)]
with_head = lambda: [Flatten(), Dense(3, "softmax")]
reused = lambda stack=tiny(): stack
broken = lambda: [Dense(missing)]
"""


@pytest.fixture(autouse=True)
def recipe_file(in_a_temporary_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("mine.py").write_text(RECIPES)


@pytest.fixture
def fits(monkeypatch):
    """For each call of `fit`: the model, its first weights, its rows as bytes, and the other arguments."""
    calls, fit = [], sn.Model.fit

    def noting(model, x, y, *arguments, **options):
        held_out = as_bytes((options["validation_data"] or [[]])[0])
        calls.append(options | {"model": model, "start": model.get_weights(), "x": as_bytes(x), "y": y})
        calls[-1]["held_out"] = set(held_out)
        return fit(model, x, y, *arguments, **options)

    monkeypatch.setattr(sn.Model, "fit", noting)
    return calls


def as_bytes(images):
    return [image.astype("uint8").tobytes() for image in images]


def training(out, *options, recipe="steady", data="competition", epochs=4):
    return ["train", "--data", data, "--out", out, "--recipe", f"mine.py:{recipe}", "--epochs", epochs, *options]


def train(out, *options, **choices):
    run(*training(out, *options, **choices))
    return json.loads(Path(out, "metrics.json").read_text())


def labelled_csv(path, images, labels, **columns):
    pixel_table(images, label=labels, **columns).to_csv(path, index=False)
    return path


def test_a_function_trains_with_the_default_settings_and_the_last_lines_name_the_files(data, capsys):
    train("out", recipe="tiny", epochs=1)
    settings = json.loads(Path("out/settings.json").read_text())
    assert (settings["recipe"], settings["lr"]) == ("tiny", sn.recipes.get("wide5").learning_rate)
    *scores, submission, page = capsys.readouterr().out.splitlines()
    assert (submission.split()[-1], page.split()[-1]) == (str(Path("out/submission.csv")), str(Path("out/report.html")))
    assert "(right answers on 6 images that were kept out of training)" in "".join(scores)
    run("predict", "out", data, "--probabilities", "--out", "p.csv")
    assert Path("p.csv").read_bytes() == Path("out/test_probabilities.csv").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--recipe", "absent.py:tiny"), "absent.py: there is no such file"),
        (("--recipe", "mine.py:tny"), "no 'tny', only: tiny, "),
        (("--recipe", "mine.py:sn"), "function that returns layers; got module"),
        (("--recipe", "mine.py:not_flat"), "End its layers with Flatten()"),
        (("--recipe", "mine.py:with_head"), "leave out the classifier"),
        (("--recipe", "mine.py:reused"), "folds would share their weights"),
        (("--recipe", "mine.py:broken"), "mine.py, line 21: NameError"),
        (("--also", "competition/test.csv"), "have no labels"),
        (("--also", "other_class.csv"), "class 7, which the training set lacks"),
        (("--class-weight", "7=2"), "must be one of '0', '1', '2'"),
        (("--class-weight", "heavy"), "like cat=2,dog=0.5"),
        (("--from", "mine.py"), "not a scratchnet model"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(data, capsys, options, message):
    labelled_csv("other_class.csv", bands(3)[0], [0, 1, 7])
    assert message in refusal(capsys, training("out", *options))
    assert not Path("out").exists()


def test_pseudo_labels_need_a_test_set(data, capsys):
    assert "needs a test set" in refusal(capsys, training("out", "--pseudo-label", data=data / "train.csv"))


def test_added_rows_are_trained_on_unless_the_fold_validates_on_them(data, fits, capsys):
    new, new_classes = bands(6, seed=5)
    also = [data / "train.csv", data / "Dig-MNIST.csv", labelled_csv("new.csv", new.astype(float), new_classes)]
    metrics = train("out", "--folds", 2, "--refit", "--also", *also, epochs=1)
    assert [len(fit["x"]) for fit in fits] == [2 * 30 + 9 + 6] * 2 + [2 * 60 + 9 + 6]
    assert fits[0]["held_out"] | fits[1]["held_out"] == set(as_bytes(bands(60)[0]))
    assert all(fit["held_out"].isdisjoint(fit["x"]) for fit in fits)
    assert not {"dig_accuracy", "blended_score"} & metrics.keys()
    assert "Not scored: Dig-MNIST" in capsys.readouterr().out
    run("evaluate", "out", "new.csv")
    assert "trained on 6 of them" in capsys.readouterr().err


def test_a_set_that_was_partly_added_is_scored_on_the_rest(data, capsys):
    images, classes = bands(9, seed=1)
    labelled_csv(data / "Dig-MNIST.csv", images, [*(classes[:4] + 1) % 3, *classes[4:]])
    assert train("out", "--also", labelled_csv("part.csv", images[:4], classes[:4]))["dig_accuracy"] == 1
    assert "the 5 of its 9 images" in capsys.readouterr().out


def test_added_rows_by_a_held_out_writer_are_left_out(fits):
    labelled_csv("train.csv", *bands(12), writer=["a"] * 6 + ["b"] * 6)
    labelled_csv("more.csv", *bands(3, seed=5), writer=["a", "a", "c"])
    train("out", "--group-column", "writer", "--folds", 2, "--also", "more.csv", data="train.csv", epochs=1)
    without_a = [as_bytes(bands(12)[0])[0] in fit["held_out"] for fit in fits]
    assert [len(fit["x"]) for fit in fits] == [6 + (1 if each else 3) for each in without_a]


def test_each_fold_learns_from_its_own_labels_and_never_from_the_test_sets(data, fits):
    images, classes = bands(9, seed=7)
    copied, wrong = bands(60)[0][:1], [*(classes + 1) % 3, 1]
    labelled_csv(data / "test.csv", np.concatenate([images, copied]), wrong)
    metrics = train("out", "--folds", 2, "--refit", "--pseudo-label", recipe="cycling", epochs=8)
    for first, second in zip(fits[:3], fits[3:], strict=True):
        np.testing.assert_equal(second["start"], first["model"].get_weights())
        assert second["held_out"] == first["held_out"]
        assert second["held_out"].isdisjoint(second["x"])
        assert [second["y"][second["x"].index(image)] for image in as_bytes(images)] == list(classes)
    assert ("test_accuracy" in metrics, metrics["before_pseudo_labels"]["test_accuracy"]) == (False, 0)
    assert pd.read_csv("out/history.csv").groupby("fold")["epoch"].max().tolist() == [9, 9]


def test_a_fold_is_not_taught_by_another(data, fits, monkeypatch):
    def first_fold_says_0(model, images, **options):
        return np.eye(3)[[int(model is not fits[0]["model"])] * len(images)]

    monkeypatch.setattr(sn.Model, "predict", first_fold_says_0)
    train("out", "--folds", 2, "--pseudo-label", epochs=1)
    assert [set(fit["y"][30:]) for fit in fits[2:]] == [{0}, {1}]


def test_pseudo_labels_are_added_to_a_finished_run_which_keeps_what_it_had(data, fits, capsys, monkeypatch):
    small_set = ["train", "--data", data, "--recipe", "mine.py:steady", "--batch-size", 64]
    monkeypatch.setattr(sn.recipes, "MOST_EPOCHS", 14)
    run(*small_set, "--out", "out")
    shutil.copytree("out", "base")
    capsys.readouterr()
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(_Stopwatch, "on_epoch_begin", interrupt_second(_Stopwatch.on_epoch_begin))
        run(*small_set, "--out", "out", "--resume", "--pseudo-label")
    run(*small_set, "--out", "out", "--resume")
    assert [line[:9] for line in capsys.readouterr().out.splitlines() if "loss" in line] == ["Epoch 1/2", "Epoch 2/2"]
    assert len(fits[-1]["x"]) == 48 + 3 * 3
    run(*small_set, "--out", "unbroken", "--pseudo-label")
    assert_same_run("out", "unbroken")
    for name in ("model.npz", "submission.csv", "test_probabilities.csv", "metrics.json"):
        assert Path("out/before-pseudo-labels", name).read_bytes() == Path("base", name).read_bytes()
    table = sn.experiments.compare(["out/before-pseudo-labels", "out"])
    assert table.loc["pseudo_label"].tolist() == [None, True]


def interrupt_second(on_epoch_begin):
    def interrupting(self, epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt
        on_epoch_begin(self, epoch, logs)

    return interrupting


def test_more_epochs_extend_a_run_exactly(data):
    options = ("--folds", 2, "--refit", "--pseudo-label")
    train("out", *options, epochs=3)
    train("out", *options, "--resume", epochs=5)
    train("unbroken", *options, epochs=5)
    assert_same_run("out", "unbroken")


def test_a_run_that_cannot_be_extended_says_why(data, capsys):
    train("out", recipe="cycling", epochs=2)
    before = Path("out/settings.json").read_bytes()
    assert "laid out for 2 epochs" in refusal(capsys, training("out", "--resume", recipe="cycling", epochs=3))
    assert "epochs was 2" in refusal(capsys, training("out", "--resume", recipe="cycling", epochs=1))
    assert Path("out/settings.json").read_bytes() == before
    train("early", recipe="stopping", epochs=9)
    train("early", "--resume", recipe="stopping", epochs=10)
    assert "stopped early" in capsys.readouterr().out


@pytest.mark.parametrize(("first", "second"), [((), ()), ((), ("--seed", 1)), (("--folds", 2), ("--folds", 2))])
def test_going_on_from_a_model_validates_only_on_rows_that_are_new_to_it(data, fits, first, second):
    train("first", *first, recipe="cycling", epochs=1)
    train("second", "--from", "first/model.npz", *second, epochs=1)
    for old, new in zip(fits[: len(fits) // 2], fits[len(fits) // 2 :], strict=True):
        np.testing.assert_equal(new["start"], old["model"].get_weights())
        assert new["held_out"] and new["held_out"].isdisjoint(old["x"])
        assert (new["held_out"] == old["held_out"]) == (first == second)


def test_a_model_that_saw_everything_is_refused_and_what_it_saw_is_never_scored(data, capsys):
    train("first", "--refit", "--also", data / "Dig-MNIST.csv", epochs=1)
    assert "trained on every row" in refusal(capsys, training("second", "--from", "first"))
    assert "dig_accuracy" not in train("second", "--from", "first/checkpoints/fold-1/checkpoint.npz", epochs=1)


def test_other_classes_get_a_new_head_in_which_known_ones_keep_their_weights(fits, capsys):
    start = sn.Input((8, 8, 1))
    x = layers.Flatten()(start / 255)
    saved = sn.Model(start, layers.Dense(2)(x + layers.Dense(64)(x)))
    saved.class_names = ["top", "other"]
    saved.save("saved.npz")
    write_competition(Path("competition"), ("top", "middle", "bottom"))
    run("train", "--data", "competition", "--from", "saved.npz", "--out", "out", "--epochs", 1)
    np.testing.assert_equal(fits[0]["start"][:2], saved.get_weights()[:2])
    np.testing.assert_equal(fits[0]["start"][2][:, 2], saved.get_weights()[2][:, 0])
    model = sn.load_model("out/model.npz")
    assert model.class_names == ["bottom", "middle", "top"]
    assert_same_weights(model, fits[0]["model"])
    assert "does not record which images" in capsys.readouterr().out.splitlines()[-1]
    train("later", "--from", "out", epochs=1)
    assert "does not record which images" in capsys.readouterr().out


def test_pictures_are_read_as_the_saved_model_takes_them_and_own_layers_are_found(data, capsys):
    train(
        "first",
        data=write_pictures("small", lambda *given: photo(*given, side=4), 9),
        recipe="with_own_layer",
        epochs=1,
    )
    train("second", "--from", "first", data=write_pictures("large", photo, 9), recipe="with_own_layer", epochs=1)
    assert "9 images of 4x4x3" in capsys.readouterr().out.split("Results are")[1]
    assert "takes images of (4, 4, 3)" in refusal(capsys, training("out", "--from", "first", recipe="with_own_layer"))


def test_a_loaded_run_shows_its_layers_and_still_averages_its_views(data, fits, capsys):
    train("out", recipe="cycling", epochs=1)
    model, images = sn.load_model("out/model.npz"), bands(3)[0]
    names = [layer.name for layer in model.layers[1:]]
    assert names == ["rescaling", "flatten", "dense", "dense_1", "view_1", "average"]
    views = [fits[0]["model"].predict(each, verbose=0) for each in (images, layers.Affine(zoom=0.05)(images))]
    np.testing.assert_allclose(model.predict(images, verbose=0), np.mean(views, axis=0), atol=1e-5)
    assert sn.Model(model.input, model.get_layer("dense").output).predict(images, verbose=0).shape == (3, 8)


def test_the_gpu_goes_on_from_a_model_with_views_and_pseudo_labels(gpu, data):
    train("first", recipe="cycling", epochs=2)
    metrics = train(
        "out", "--from", "first", "--pseudo-label", "--lr", 0.05, "--device", gpu, recipe="cycling", epochs=1
    )
    assert (metrics["val_accuracy"], len(pd.read_csv("out/history.csv"))) == (1, 2)


def test_flips_and_class_weights_through_python(fits):
    labelled_csv("train.csv", bands(50)[0], ["common"] * 40 + ["rare"] * 10)
    recipe = replace(sn.recipes.get("sprint"), body=lambda: [layers.Flatten()], validation_split=0.2)
    for number, weights in enumerate(["balanced", {"rare": 3}, "rare=3"]):
        settings = Settings("train.csv", recipe=recipe, epochs=1, out=str(number), flip=True, class_weight=weights)
        with Experiment(settings, given_data(settings)) as experiment:
            assert experiment.train().layers[0].mode == "horizontal"
    assert [fit["class_weight"] for fit in fits] == [{0: 20 / 32, 1: 20 / 8}, {0: 1, 1: 3}, {0: 1, 1: 3}]


def test_a_blend_weighs_its_models_equally_and_compare_sets_them_side_by_side(data, capsys):
    scores = [train("one", epochs=1), train("folds", "--folds", 2, recipe="cycling", epochs=1)]
    run("blend", "one", "folds/model.npz", "--out", "blend.npz")
    run("predict", "blend.npz", data, "--probabilities", "--out", "p.csv")
    one, folds = (pd.read_csv(f"{name}/test_probabilities.csv") for name in ("one", "folds"))
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), (one + folds) / 2, check_dtype=False, atol=1e-6)
    assert len(members(blend := sn.load_model("blend.npz"))) == len(blend.trained_on) == 3
    assert "would overwrite" in refusal(capsys, ["blend", "one", "folds", "--out", "one/model.npz"])
    with pytest.warns(UserWarning, match="validation are not comparable: folds used other rows than one"):
        table = sn.experiments.compare(["one", "folds"])
    assert table.loc["dig_accuracy"].tolist() == [each["dig_accuracy"] for each in scores]
    shutil.copytree("one", "again")
    run("compare", "one", "again")
    assert "Submission agrees with the first - 100.00%" in " ".join(capsys.readouterr().out.split())
    assert "not the folder of a finished run" in refusal(capsys, ["compare", "one", data])


@pytest.mark.parametrize(
    ("side", "activation", "changes", "message"),
    [
        (2, "softmax", {"class_names": ["b", "a"]}, "different class_names"),
        (3, "softmax", {}, "takes images of (3, 3, 1)"),
        (2, "softmax", {"pixel_style": {"pictures": "photos", "range": [0, 1]}}, "different input"),
        (2, "softmax", {"pixel_style": None}, "only one has a pixel_style"),
        (2, None, {}, "no probabilities"),
    ],
)
def test_models_that_disagree_are_not_blended(capsys, side, activation, changes, message):
    for name, size, last, own in (("a.npz", 2, "softmax", {}), ("b.npz", side, activation, changes)):
        model = sn.Sequential([sn.Input((size, size, 1)), layers.Flatten(), layers.Dense(2, last)])
        vars(model).update({"class_names": ["a", "b"], "pixel_style": {"pictures": "photos", "range": [0, 255]}} | own)
        model.save(name)
    assert message in refusal(capsys, ["blend", "a.npz", "b.npz", "--out", "blend.npz"])
    assert not Path("blend.npz").exists()


@pytest.mark.parametrize("options", [(), ("--pictures", "digits", "--folds", 2)])
def test_the_report_speaks_of_handwriting_and_ensembles_only_where_there_are_some(data, monkeypatch, options):
    monkeypatch.setattr("scratchnet.experiments.outcome.report_html", report.report_html)
    monkeypatch.setattr(report, "picture", lambda figure: "")
    for module in (report.charts, report.galleries):
        for name in [name for name in vars(module) if name.startswith("plot_")]:
            monkeypatch.setattr(module, name, lambda *_: None)
    train("out", *options, recipe="cycling", epochs=1)
    page = Path("out/report.html").read_text("utf-8")
    assert [word in page for word in ("handwriting", "ensemble")] == [bool(options)] * 2
