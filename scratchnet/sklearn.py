"""A recipe as a scikit-learn classifier."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from scratchnet import recipes
from scratchnet.backend import Shape
from scratchnet.config import whole_number
from scratchnet.extras import needs_extra
from scratchnet.layers import Input
from scratchnet.models import Sequential
from scratchnet.pixels import brightest, image_shape
from scratchnet.utils import seeded

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data


class CNNClassifier(ClassifierMixin, BaseEstimator):
    """Takes images as (N, H, W, C), (N, H, W) or flat rows, in any range, and labels of any kind.

    Flat rows are square grey images unless `image_shape` says otherwise. Rows of any other length are one line of
    pixels. None leaves `epochs` and `learning_rate` to the recipe. After `fit`, `model_` is the Sequential.
    """

    def __init__(
        self,
        recipe: str = "quick",
        *,
        image_shape: Shape | None = None,
        epochs: int | None = None,
        batch_size: int = 64,
        learning_rate: float | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.recipe, self.image_shape, self.device = recipe, image_shape, device
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.random_state, self.verbose = random_state, verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on all rows."""
        x, y = validate_data(self, X, y, allow_nd=True)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Training needs at least two classes; y has only one class.")
        recipe, steps = recipes.get(self.recipe), -(-len(x) // whole_number("batch_size", self.batch_size))
        recipe = replace(
            recipe,
            batch_size=self.batch_size,
            epochs=max(recipe.epochs, recipes.FEWEST_STEPS // steps)
            if self.epochs is None
            else whole_number("epochs", self.epochs),
            learning_rate=recipe.learning_rate if self.learning_rate is None else self.learning_rate,
        )
        images = self._images(x)
        with seeded(check_random_state(self.random_state).randint(2**31 - 1)):
            model = recipe.model(
                images.shape[1:], len(self.classes_), brightest=brightest(x), device=self.device, rows=len(x)
            )
        model.fit(images, classes, recipe.batch_size, recipe.epochs, self.verbose)
        self.model_ = model
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """(N, classes), in the order of `classes_`. As usual in scikit-learn, float64 input is computed in float64."""
        check_is_fitted(self, "model_")
        x, model = validate_data(self, X, allow_nd=True, reset=False), self.model_
        if x.dtype == np.float64:
            model = Sequential([Input(model.input_shape or ()), deepcopy(model)], device=self.device, dtype=x.dtype)
        return model.predict(self._images(x), verbose=0)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """(N,) labels."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # on tables that are not images
        return tags

    def _images(self, x: np.ndarray) -> np.ndarray:
        size = math.prod(x.shape[1:])
        shape = tuple(self.image_shape or image_shape(x.shape[1:]))
        if len(shape) not in (2, 3) or math.prod(shape) != size:
            raise ValueError(f"Rows of shape {x.shape[1:]} are not images of shape {shape}: (H, W) or (H, W, C).")
        return x.reshape(len(x), *shape[:2], -1)
