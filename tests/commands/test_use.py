"""The commands that use a trained model."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competitions import QUICKLY, bands, pixel_table, run, write_competition, write_pictures
from helpers import SPARSE
from PIL import Image, ImageOps

import scratchnet as sn
from scratchnet import layers

NAMES = ["top", "middle", "bottom"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = write_competition(tmp_path_factory.mktemp("trained") / "data", NAMES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scratchnet.experiments.outcome.report_html", lambda results: "")
        run("train", "--data", folder, "--out", folder / "out", "--epochs", 8, *QUICKLY)
    return folder, folder / "out/model.npz"


def test_a_new_process_writes_the_submission_again_from_the_raw_csv(trained):
    data, model = trained
    subprocess.run(
        [sys.executable, "-m", "scratchnet", "predict", model, data / "test.csv", "--out", "p.csv"], check=True
    )
    assert Path("p.csv").read_bytes() == (data / "out/submission.csv").read_bytes()


def test_probabilities_have_a_column_for_each_class(trained):
    data, model = trained
    run("predict", model, data / "test.csv", "--probabilities", "--out", "p.csv")
    table = pd.read_csv("p.csv", index_col="id")
    assert list(table.idxmax(axis="columns")) == NAMES
    np.testing.assert_allclose(table.sum(axis="columns"), 1, atol=1e-5)


@pytest.mark.parametrize(("change", "cause"), [(lambda x: x / 255, "Rescale"), (lambda x: 255 - x, "Invert")])
def test_a_csv_in_another_range_or_polarity_is_refused(trained, capsys, change, cause):
    pixel_table(change(bands(6)[0])).to_csv("other.csv", index=False)
    with pytest.raises(SystemExit, match="1"):
        run("predict", trained[1], "other.csv", "--out", "p.csv")
    assert cause in capsys.readouterr().err
    assert not Path("p.csv").exists()


@pytest.mark.parametrize("brightest", [255, 1])
def test_large_dark_on_light_pictures_are_converted(brightest):
    digits = sn.data.generated_digits(600)
    model = sn.Sequential([layers.Rescaling(1 / brightest), layers.Flatten(), layers.Dense(10, "softmax")])
    model.compile(sn.optimizers.Adam(0.01), SPARSE)
    model.fit(digits.images * (brightest / 255), digits.labels, epochs=8, verbose=0)
    model.save("model.npz")
    paths = [f"{row}.{'png' if row % 2 else 'jpg'}" for row in range(20)]
    for path, image in zip(paths, digits.images, strict=False):
        large = Image.fromarray(255 - image[..., 0]).resize((140, 140), Image.Resampling.BICUBIC)
        ImageOps.expand(large, (90, 5, 10, 40), 255).save(path)
    run("predict", "model.npz", *paths, "--out", "p.csv")
    table = pd.read_csv("p.csv")
    assert list(table["id"]) == paths
    assert (table["label"] == digits.labels[:20]).mean() >= 0.9


def test_predict_never_overwrites_its_input(trained, capsys):
    data, model = trained
    with pytest.raises(SystemExit, match="1"):
        run("predict", model, data / "test.csv", "--out", data / "test.csv")
    assert "would overwrite" in capsys.readouterr().err


def test_evaluate_counts_wrong_labels(trained, capsys):
    pixel_table(bands(4)[0], label=[*NAMES, "bottom"]).to_csv("labelled.csv", index=False)
    run("evaluate", trained[1], "labelled.csv")
    assert "Accuracy: 75.00% of 4 images" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["shap", "grad-cam"])
def test_explain_draws_a_picture(trained, method):
    data, model = trained
    run("explain", model, data / "test.csv", "--method", method, "--rows", 0, 2)
    with Image.open("explanation.png") as picture:
        red, _, blue = np.asarray(picture.convert("RGB"), int).T
    assert (red - blue).max() > 50


def test_gradcheck_passes_and_fails_on_a_planted_error(monkeypatch, capsys):
    run("gradcheck")
    assert "All gradients agree" in capsys.readouterr().out
    monkeypatch.setattr(layers.Tanh, "backward", lambda self, dy, y, step: (dy, {}))
    with pytest.raises(SystemExit, match=r"FAILED: Conv2D, Dense, Activation, Tanh, Concatenate$"):  # all hold a tanh
        run("gradcheck")


def test_help_needs_neither_pandas_nor_matplotlib():
    command = [sys.executable, "-X", "importtime", "-m", "scratchnet", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--folds" in result.stdout
    assert {"numpy", "pandas", "matplotlib"} & set(result.stderr.split()) == {"numpy"}


@pytest.mark.parametrize("command", ["predict", "explain"])
@pytest.mark.parametrize("name", ["train.csv", "test.csv", "pictures/a/a0.png", "x.npy", "y.npy"])
def test_out_is_refused_for_any_file_of_the_input(trained, capsys, command, name):
    data = write_competition(Path("data"), NAMES)
    write_pictures(data / "pictures", lambda kind, _: Image.fromarray(bands(3)[0][kind, ..., 0]), 3)
    np.save(data / "x.npy", bands(3)[0])
    np.save(data / "y.npy", NAMES)
    Path("link.png").symlink_to(data / name)
    before, source = (data / name).read_bytes(), {"csv": data, "png": data / "pictures", "npy": data / "x.npy"}
    for out in (data / name, "link.png"):
        with pytest.raises(SystemExit, match="1"):
            run(command, trained[1], source[name[-3:]], "--out", out)
        assert "would overwrite" in capsys.readouterr().err
    assert (data / name).read_bytes() == before


def test_predictions_beside_the_data_can_be_written_again(trained):
    data = write_competition(Path("data"), NAMES)
    for _ in range(2):
        run("predict", trained[1], data, "--out", data / "p.csv")
    assert (data / "p.csv").read_bytes() == (trained[0] / "out/submission.csv").read_bytes()


def test_earlier_predictions_among_pictures_do_not_hide_new_ones(trained):
    for count in (2, 3):
        write_pictures("new", lambda kind, _: Image.fromarray(bands(3)[0][kind, ..., 0]), count, flat=True)
        run("predict", trained[1], "new", "--out", "new/p.csv")
    assert list(pd.read_csv("new/p.csv")["label"]) == NAMES


def test_evaluate_scores_the_test_set_unless_another_is_named(trained, capsys):
    images, names = bands(9)[0], NAMES * 3
    np.savez("sets.npz", x_train=images, y_train=names, x_test=images[:4], y_test=names[:4])
    for options, count in (((), 4), (("--set", "train"), 9)):
        run("evaluate", trained[1], "sets.npz", *options)
        assert f"% of {count} images" in capsys.readouterr().out
    run("evaluate", trained[1], trained[0])  # its test set has no labels
    assert "Using the train set" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", [{"class_names": ["one"]}, {"metadata": {"submission_columns": 5}}])
def test_names_that_do_not_fit_the_model_are_explained(trained, capsys, wrong):
    vars(model := sn.load_model(trained[1])).update(wrong)
    model.save("model.npz")
    with pytest.raises(SystemExit, match="1"):
        run("predict", "model.npz", trained[0] / "test.csv")
    assert next(iter(wrong)) in capsys.readouterr().err
