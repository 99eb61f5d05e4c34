"""Going on from a saved model: its networks, a head for the new classes, and validation on rows that are new to it."""

import copy
from dataclasses import replace

import numpy as np

from scratchnet.classifiers import class_names, load_classifier
from scratchnet.engine.logits import up_to_logits
from scratchnet.ensembles import networks, spelled_out
from scratchnet.experiments.validation import Validation
from scratchnet.layers import Chain, Dense, Graph, Input, Layer
from scratchnet.models import Model
from scratchnet.own_recipes import as_recipe, own_classes
from scratchnet.pixels import check_pixels
from scratchnet.settings import Settings
from scratchnet.utils import seeded

FROM_RATE = 0.2  # as a share of the recipe's, whose own would undo what the model has learnt
AND_OTHERS = np.zeros(1, np.uint64)  # among a network's fingerprints: it has also seen images that are not recorded


def load_start(settings: Settings) -> Model:
    """Layers of the user's own are looked for beside the recipe."""
    custom_objects = own_classes(as_recipe(settings.recipe)) if settings.recipe else None
    with seeded(0):
        return load_classifier(settings.from_model or "", custom_objects=custom_objects)


class SavedStart:
    """The model of --from. Of an ensemble, each fold goes on from one member."""

    def __init__(self, settings: Settings) -> None:
        self.path, self.model = settings.from_model, load_start(settings)
        self._networks = networks(self.model)
        self._seen = self.model.trained_on
        if len(self._seen) != len(self._networks):
            self._seen = [np.concatenate([AND_OTHERS, *self._seen])] * len(self._networks)
        self.knows_its_rows = not any(AND_OTHERS in seen for seen in self._seen)
        self._chosen = {0: 0}  # the network that each fold starts from; fold 0 is the refit

    def check_images(self, images: np.ndarray) -> None:
        if images.shape[1:] != self.model.input_shape:
            raise ValueError(f"{self.path} takes images of {self.model.input_shape}, but these are {images.shape[1:]}.")
        check_pixels(images, self.model.pixel_style, f"To go on from {self.path}: the data")

    def unseen(self, validation: Validation, prints: np.ndarray) -> Validation:
        """Give each fold the network that saw fewest of its validation rows, and train on those that it saw."""
        is_new, splits = [~np.isin(prints, seen) for seen in self._seen], []
        for fold, (_, planned) in enumerate(validation.splits, 1):
            in_turn = np.roll(np.arange(len(is_new)), 1 - fold)
            self._chosen[fold] = best = in_turn[np.argmax([is_new[each][planned].sum() for each in in_turn])]
            held_out = planned[is_new[best][planned]]
            if not len(held_out) and len(validation.splits) == 1:
                held_out = np.flatnonzero(is_new[best])[: len(planned)]
            if not len(held_out):
                raise ValueError(
                    f"{self.path} was trained on every row that fold {fold} could validate on, so no score would be "
                    "honest. Use the --folds and --seed of its run, or start from a model that held rows out, such as "
                    "its run's checkpoints/fold-1/checkpoint.npz; --refit still trains on all rows at the end."
                )
            splits.append((np.setdiff1d(np.arange(len(prints)), held_out), held_out))
        return replace(validation, splits=splits)

    def seen(self, fold: int) -> np.ndarray:
        return self._seen[self._chosen[fold]]

    def has_classes(self, names: np.ndarray) -> bool:
        return list(map(str, class_names(self.model))) == list(map(str, names))

    def layers(self, fold: int, names: np.ndarray) -> list[Layer]:
        """A copy of the fold's network, which ends in a probability for each of these classes."""
        stack, shape = [], self.model.input_shape or ()
        for layer in copy.deepcopy(self._networks[self._chosen[fold]]):
            if type(layer) is Graph:  # a stretch with branches, which only a Model can save
                layer = Model(start := Input(shape), spelled_out(layer, start))
            stack.append(layer)
            shape = layer.connect(shape)
        if self.has_classes(names) and shape == names.shape and up_to_logits(Chain(stack)):
            return stack
        *body, head = stack[: max((n for n, layer in enumerate(stack, 1) if layer.weights), default=1)]
        if not isinstance(head, Dense):
            raise ValueError(f"{self.path} needs a new head for these classes, but does not end in a Dense layer.")
        return [*body, self._new_head(head, names)]

    def _new_head(self, old: Dense, names: np.ndarray) -> Dense:
        """A class that the old head had keeps its weights."""
        config = old.get_config()
        config.update(units=len(names), activation="softmax", trainable=True)
        head = Dense(**config)
        head.connect(old.input_shape or ())
        known = list(map(str, class_names(self.model))) if old.units > 1 else []
        weights = head.get_weights()
        for new, trained in zip(weights, old.get_weights(), strict=True):
            for column, name in enumerate(map(str, names)):
                if name in known:
                    new[..., column] = trained[..., known.index(name)]
        head.set_weights(weights)
        return head
