import subprocess
import sys

import numpy as np
from competitions import EXAMPLES, write_competition
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from scratchnet import analysis


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("bcde")), min_size=1))
def test_scores_match(pairs):
    labels, predicted = map(list, zip(*[("a", "b"), *pairs], strict=True))
    np.testing.assert_equal(
        analysis.confusion_matrix(labels, predicted).to_numpy(), metrics.confusion_matrix(labels, predicted)
    )
    ours = analysis.classification_report(labels, predicted).to_numpy()
    for rows, average in ((slice(-2), None), (-2, "micro"), (-1, "macro")):
        theirs = metrics.precision_recall_fscore_support(labels, predicted, average=average, zero_division=0)
        np.testing.assert_allclose(ours[rows, :3].T, theirs[:3])


def test_the_svm_example_measures_a_gain(tmp_path):
    data = write_competition(tmp_path / "data")
    command = [sys.executable, EXAMPLES / "svm_baseline.py", "--data", data, "--out", tmp_path / "out"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(text in printed for text in ("plain: 45 training", "augmented: 270 training", "1.0000 plain"))
    assert len(list((tmp_path / "out").glob("*.png"))) == 5
