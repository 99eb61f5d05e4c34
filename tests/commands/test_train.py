import gc
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competitions import EXAMPLES, QUICKLY, bands, members, pixel_table, run, write_competition

import scratchnet as sn
from scratchnet.engine import Engine


@pytest.fixture
def example(monkeypatch):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run_example


def test_the_example_runs_on_the_gpu_and_its_model_opens_on_the_cpu(gpu, data, example, capsys):
    example("train_kannada.py", "--data", data, "--device", gpu, "--epochs", 2, *QUICKLY)
    (folder,) = Path("runs").iterdir()
    assert {"history.csv", "metrics.json", "report.html"} <= {path.name for path in folder.iterdir()}
    predicted = sn.load_model(folder / "model.npz").predict_labels(bands(3, seed=2)[0])
    assert pd.read_csv(folder / "submission.csv").to_dict("list") == {"id": [7, 3, 9], "label": predicted.tolist()}
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("on the GPU", "Validation accuracy", "Dig-MNIST accuracy"))


@pytest.mark.parametrize("names", [(1, 2, 3), ("top", "middle", "bottom")])
def test_the_submission_has_the_files_own_labels_and_ids(no_report, names):
    run("train", "--data", write_competition(Path("data"), names), "--out", "out", "--epochs", 8, *QUICKLY)
    assert pd.read_csv("out/submission.csv").to_dict("list") == {"id": [7, 3, 9], "label": list(names)}


def test_the_digits_example_numbers_its_test_rows_from_one(no_report, example):
    write_competition(Path("data/digit-recognizer"), ids=None)
    example("train_digits.py", "--epochs", 1, "--out", "out")
    submission = pd.read_csv("out/submission.csv")
    assert (list(submission), list(submission["ImageId"])) == (["ImageId", "Label"], [1, 2, 3])


def test_without_data_it_says_at_both_ends_that_the_digits_are_generated(no_report, example, monkeypatch, capsys):
    monkeypatch.setattr("scratchnet.experiments.datasets.GENERATED_ROWS", 40)
    monkeypatch.setattr("scratchnet.experiments.datasets.GENERATED_TEST_ROWS", 10)
    example("train_kannada.py", "--epochs", 1, "--out", "out")
    first, *_, last = capsys.readouterr().out.splitlines()
    assert first == last
    assert "GENERATED" in first
    assert json.loads(Path("out/metrics.json").read_text())["generated_data"]


def test_folds_are_saved_as_one_model_and_validate_every_row_once(no_report, data):
    run("train", "--data", data, "--out", "out", "--folds", 3, "--epochs", 2, *QUICKLY)
    model, images = sn.load_model("out/model.npz"), bands(60)[0]
    outputs = [member.predict(images, verbose=0) for member in members(model)]
    np.testing.assert_allclose(model.predict(images, verbose=0), np.mean(outputs, axis=0), atol=1e-6)
    validation, metrics = pd.read_csv("out/validation.csv"), json.loads(Path("out/metrics.json").read_text())
    assert list(validation["row"]) == list(range(60))
    assert metrics["val_accuracy"] == (validation["label"] == validation["predicted"]).mean()
    assert metrics["blended_score"] == pytest.approx((7 * metrics["val_accuracy"] + metrics["dig_accuracy"]) / 8)
    from_member = np.isclose(outputs, validation.filter(like="p(").to_numpy(), rtol=1e-4, atol=0).all(axis=2)
    assert from_member.sum(axis=1).tolist() == [20, 20, 20]
    history = pd.read_csv("out/history.csv")
    means = history.groupby("epoch")["val_accuracy"].mean()
    np.testing.assert_allclose(pd.read_csv("out/epochs.csv")["val_accuracy"], means)


def test_refit_trains_one_model_on_all_rows(no_report, data):
    run("train", "--data", data, "--out", "out", "--folds", 2, "--refit", "--epochs", 2, *QUICKLY)
    epochs = json.loads(Path("out/metrics.json").read_text())["best_epoch_by_moving_average"]
    assert sn.load_model("out/model.npz").steps_taken == epochs * 8  # 60 rows in batches of 8


def test_oblong_colour_images_and_a_class_of_one_row_train(no_report):
    images = np.random.default_rng(0).integers(256, size=(21, 5, 9, 3))
    pixel_table(images, label=["a", "b"] * 10 + ["rare"]).to_csv("train.csv", index=False)
    run("train", "--data", "train.csv", "--shape", "5x9x3", "--out", "out", "--epochs", 1)
    assert sn.load_model("out/model.npz").predict(images, verbose=0).shape == (21, 3)


def spoil_test_file(data):
    (data / "test.csv").write_text((data / "test.csv").read_text()[:-40])


@pytest.mark.parametrize(
    ("prepare", "options", "message"),
    [
        (spoil_test_file, (), "test.csv"),
        (lambda data: pixel_table(255 - bands(3)[0]).to_csv(data / "test.csv", index=False), (), "Invert"),
        (lambda data: Path("out").touch(), (), "Cannot write into out"),
        (lambda data: None, ("--folds", 61), "61 folds need"),
        (lambda data: None, ("--epochs", 0), "at least 1"),
        (lambda data: None, ("--lr", "nan"), "positive number"),
        (lambda data: None, ("--device", "gpu"), "--device cpu"),
    ],
)
def test_mistakes_are_reported_before_training(data, capsys, monkeypatch, prepare, options, message):
    monkeypatch.setitem(sys.modules, "cupy", None)
    prepare(data)
    with pytest.raises(SystemExit) as stop:
        run("train", "--data", data, "--out", "out", *options)
    printed = capsys.readouterr()
    assert stop.value.code != 0
    assert message in printed.err
    assert "Epoch" not in printed.out


def test_finished_folds_keep_no_working_memory(data):
    settings = sn.experiments.Settings(data=data, recipe="classic5", epochs=1, folds=3)
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Engine for each in gc.get_objects())
        with sn.experiments.Experiment(settings, sn.experiments.given_data(settings)) as experiment:
            model = experiment.train()
        assert len(members(model)) == 3
        assert sum(type(each) is Engine for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_data_given_twice_is_refused(data, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("train", "--data", data, "--data", "other")
    assert "--data was given twice" in capsys.readouterr().err


def test_settings_take_paths_as_text(no_report, data):
    sn.commands.train(sn.experiments.Settings(data=str(data), out="runs/x", recipe="sprint", epochs=1))
    assert Path("runs/x/submission.csv").exists()


@pytest.mark.parametrize("options", [("--recipe", "quick"), ("--folds", 2, *QUICKLY)])
def test_a_runs_ensemble_trains_on_only_with_a_new_optimizer(no_report, data, options):
    run("train", "--data", data, "--out", "out", "--epochs", 1, *options)
    model, (images, classes) = sn.load_model("out/model.npz"), bands(9)
    before = model.evaluate(images, classes, verbose=0)
    with pytest.raises(ValueError, match="Compile with a new optimizer"):
        model.fit(images, classes, verbose=0)
    assert model.evaluate(images, classes, verbose=0) == before
    model.compile("adam", model.loss)
    model.fit(images, classes, verbose=0)


def test_very_many_classes_get_tables_and_figures_of_a_bounded_size(no_report):
    np.savez("many.npz", images=bands(600)[0], labels=np.arange(600) // 2)
    run("train", "--data", "many.npz", "--out", "out", "--recipe", "sprint", "--epochs", 1)
    table = pd.read_csv("out/validation.csv")
    assert list(table) == ["row", "label", "predicted", "p_label", "p_predicted"]
    assert (table["p_label"] < table["p_predicted"]).tolist() == (table["label"] != table["predicted"]).tolist()
    drawn = sn.analysis.plot_confusion_matrix(np.arange(5000), np.arange(5000) // 2 * 2).axes[0].images[0].get_array()
    assert (drawn.shape, drawn.sum()) == ((200, 200), 5000)


SCRIPT = "import scratchnet as sn; sn.experiments.outcome.report_html = lambda results: ''; sn.cli.main()"


def test_an_output_that_lacks_the_names_characters_stops_nothing():
    names = ("ಒಂದು", "ಎರಡು", "ಮೂರು")
    write_competition(Path("ದತ್ತ"), names)

    def output(*arguments):
        command, environment = [sys.executable, "-c", SCRIPT, *arguments], os.environ | {"PYTHONIOENCODING": "cp1251"}
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout

    output("train", "--data", "ದತ್ತ", "--out", "ಫಲ", "--recipe", "sprint", "--epochs", "1")
    assert b"Accuracy" in output("evaluate", "ಫಲ/model.npz", "ದತ್ತ/train.csv")
    assert output("predict", "ಫಲ/model.npz", "ದತ್ತ/test.csv").split() == Path("ಫಲ/submission.csv").read_bytes().split()


@pytest.mark.skipif(os.name != "posix", reason="closes a descriptor in the child")
@pytest.mark.parametrize("close", [lambda: os.close(1), None], ids=["closed", "nobody reads"])
def test_training_needs_no_output(data, close):
    command = [
        sys.executable,
        "-c",
        SCRIPT,
        "train",
        "--data",
        data,
        "--out",
        "out",
        "--recipe",
        "sprint",
        "--epochs",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=close) as process:
        process.stdout.close()
    assert (process.returncode, Path("out/metrics.json").exists()) == (0, True)


def test_eager_runs_the_layers_on_real_arrays_at_every_step(no_report, data, monkeypatch):
    seen, forward = [], sn.layers.Conv2D.convolve_backward
    monkeypatch.setattr(sn.layers.Conv2D, "convolve_backward", lambda *given: seen.append(given[1]) or forward(*given))
    run("train", "--data", data, "--out", "out", "--epochs", 2, "--eager", *QUICKLY)
    assert list(map(type, seen)) == [np.ndarray] * 5 * 2 * 7  # layers, epochs and batches
