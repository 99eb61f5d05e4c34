import numpy as np
import pytest
from helpers import normal

from scratchnet import recipes


@pytest.mark.parametrize(("name", "count"), [("wide5", 1_127_562), ("deep9", 2_120_034), ("compact4", 363_498)])
def test_parameter_counts_are_the_published_ones(name, count):
    assert recipes.get(name).model().count_params() == count


@pytest.mark.parametrize("name", recipes.RECIPES)
@pytest.mark.parametrize("shape", [(1, 3, 1), (9, 130, 3)])
def test_a_recipe_learns_on_images_of_any_size(name, shape):
    model, x = recipes.get(name).model(shape, classes=4, brightest=1), normal(4, *shape)
    before = model.get_weights()[0]
    model.train_on_batch(x, np.arange(4))
    assert not np.array_equal(model.get_weights()[0], before)
    np.testing.assert_allclose(model.predict(x, verbose=0).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("recipe", recipes.RECIPES.values(), ids=recipes.RECIPES)
def test_a_small_set_gets_enough_steps_and_a_competition_the_recipe_as_it_is(recipe):
    small = recipe.suited_to(240)
    assert small.epochs * 240 / small.batch_size >= 400
    assert small.callbacks() == []  # nothing stops it early
    assert recipe.suited_to(42_000) is recipe
