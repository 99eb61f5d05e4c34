import numpy as np
import pytest
from helpers import blobs
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from scratchnet.sklearn import CNNClassifier


@pytest.mark.filterwarnings("default")
@parametrize_with_checks([CNNClassifier(epochs=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_defaults_score_well_on_load_digits():
    assert cross_val_score(CNNClassifier(random_state=0), *load_digits(return_X_y=True), cv=3).mean() > 0.96


def test_a_parallel_grid_search_over_a_pipeline_finds_the_rate_that_learns():
    x, y = blobs(120)
    pipeline = make_pipeline(MinMaxScaler(), CNNClassifier(epochs=10, batch_size=16, random_state=0))
    search = GridSearchCV(pipeline, {"cnnclassifier__learning_rate": [1e-9, 0.01]}, cv=2, n_jobs=2)
    search.fit(x.reshape(120, -1), np.array(["top", "middle", "bottom"])[y])
    assert search.best_params_ == {"cnnclassifier__learning_rate": 0.01}
    assert list(search.predict(x[:3].reshape(3, -1))) == ["top", "middle", "bottom"]


def test_flat_and_shaped_images_give_one_model_and_global_generators_are_left_alone():
    x, y = blobs(30)
    x, state = x[:, :, :5], np.random.get_state()
    forms = [(x, None), (x[..., 0], None), (x.reshape(30, -1), (8, 5))]
    first, *others = (
        CNNClassifier(image_shape=shape, epochs=1, random_state=0).fit(form, y).predict_proba(form)
        for form, shape in forms
    )
    np.testing.assert_equal(others, [first, first])
    np.testing.assert_equal(np.random.get_state(), state)
