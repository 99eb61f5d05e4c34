import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from competitions import QUICKLY, run, write_competition
from helpers import normal

from scratchnet import analysis, layers


def test_the_epoch_table_averages_validation_alone_and_marks_both_best_epochs():
    accuracies = [0.5, 0.9, 0.8, 0.1, 0.7, 0.9, 0.8, 0.3]
    history = pd.DataFrame({"fold": [1] * 4 + [2] * 4, "epoch": [1, 2, 3, 4] * 2, "val_accuracy": accuracies})
    table = analysis.epoch_table(history.assign(accuracy=1.0))
    np.testing.assert_allclose(table["val_accuracy"], [0.6, 0.9, 0.8, 0.2])
    assert list(table["epoch"][table["best_epoch_by_mean"]]) == [2]
    assert list(table["epoch"][table["best_epoch_by_moving_average"]]) == [3]


def test_the_first_principal_component_is_the_pattern_that_varies():
    pattern = normal(4, 4, 1, seed=1)
    components, shares = analysis.principal_components(normal(50, 1, 1, 1) * pattern + 7, count=2)
    np.testing.assert_allclose(np.abs(components[0]), np.abs(pattern) / np.linalg.norm(pattern), atol=1e-4)
    np.testing.assert_allclose(shares, [1, 0], atol=1e-4)


def test_augmented_copies_differ_from_the_original_and_from_each_other():
    images = normal(1, 8, 8, 1).repeat(2, axis=0)
    copies = analysis.augment(layers.RandomAffine(rotation=30), images, copies=3)
    assert len(np.unique(np.concatenate([images[:1], *copies]), axis=0)) == 7


def test_the_report_is_self_contained_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["<script>x", r"$\bad{$", "=೧+1"]
    run("train", "--data", write_competition(Path("a&b"), names), "--out", "out", "--folds", 2, "--epochs", 2, *QUICKLY)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert all(text in page for text in ("&lt;script&gt;x", "a&amp;b", "Blended score", "Total parameters"))
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 14
    pictures = [ElementTree.fromstring(base64.b64decode(s.removeprefix("data:image/svg+xml;base64,"))) for s in sources]
    assert set(names) <= {text for picture in pictures for text in picture.itertext()}
    assert not pd.read_csv("out/validation.csv")["label"].str.startswith("=").any()
