"""Named networks with the settings that they train with. Each fits any image size and number of classes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from scratchnet.backend import Shape
from scratchnet.callbacks import Callback, EarlyStopping, ReduceLROnPlateau
from scratchnet.config import one_of
from scratchnet.layers import (
    AveragePooling2D,
    BatchNormalization,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    Input,
    Layer,
    LeakyReLU,
    MaxPooling2D,
    RandomAffine,
    RandomFlip,
    RandomLines,
    ReLU,
    Rescaling,
    SpatialDropout2D,
    UnitNormalization,
    ZeroPadding2D,
)
from scratchnet.losses import SparseCategoricalCrossentropy
from scratchnet.models import Sequential
from scratchnet.optimizers import Adam, LearningRate, Muon, Optimizer, RMSprop
from scratchnet.optimizers.schedules import CosineDecay, LearningRateSchedule, OneCycle

LONGEST_SIDE = 64  # larger images are shrunk: the first dense layer grows with their area
NEVER = 1 << 30  # as a patience
STEPS_PER_EPOCH = 64  # a set that gives fewer is small
SMALLEST_BATCH = 16
FEWEST_STEPS = 400  # that a small set is trained for, in at most
MOST_EPOCHS = 100


def wide5() -> list[Layer]:
    """Three wide convolutions, from a published Kannada-MNIST solution."""
    stack: list[Layer] = [RandomAffine(rotation=12, shift=0.25, zoom=0.25, shear=15)]
    for filters, size in [(64, 5), (128, 5), (256, 3)]:
        stack += [Conv2D(filters, size, padding="same", activation="relu"), MaxPooling2D(), Dropout(0.25)]
    # At this learning rate the weights outrun BatchNorm's usual momentum, and short runs validate far too low.
    return [
        *stack,
        Flatten(),
        *dense_block(256, dropout=0.3, momentum=0.9),
        *dense_block(128, dropout=0.2, momentum=0.9),
    ]


def deep9() -> list[Layer]:
    """Nine convolutions with BatchNorm, from a published Kannada-MNIST solution."""
    stack: list[Layer] = [
        UnitNormalization(axis=(1, 2, 3)),
        RandomAffine(rotation=10, shift=0.25, zoom=0.35, shear=0.1),
    ]
    for filters in (64, 128, 256):
        for _ in range(3):
            normalization = BatchNormalization(momentum=0.9, epsilon=1e-5, gamma_initializer="uniform")
            stack += [Conv2D(filters, 3, padding="same"), normalization, LeakyReLU(0.1)]
        stack += [MaxPooling2D(), Dropout(0.25)]
    return [*stack, Flatten(), Dense(80, activation="relu"), Dense(120, activation="relu"), BatchNormalization()]


def compact4() -> list[Layer]:
    """Four unpadded convolutions, from a published Digit Recognizer solution."""
    stack: list[Layer] = []
    for filters in (32, 64):
        stack += [Conv2D(filters, 3, activation="relu"), Conv2D(filters, 3, activation="relu")]
        stack += [MaxPooling2D(), BatchNormalization(), SpatialDropout2D(0.2)]
    return [*stack, Flatten(), *dense_block(256, dropout=0.2), *dense_block(128, dropout=0.5)]


def classic5() -> list[Layer]:
    """Five convolutions, from a published Digit Recognizer solution. The unpublished sizes are our choice."""
    stack: list[Layer] = [RandomAffine(rotation=20, shift=0.2, zoom=0.2)]
    for filters, size, count in [(32, 5, 2), (64, 3, 3)]:
        stack += [Conv2D(filters, size, padding="same", activation="relu") for _ in range(count)]
        stack += [MaxPooling2D(), Dropout(0.25)]
    return [*stack, Flatten(), Dense(256, activation="relu"), Dropout(0.5)]


def sprint() -> list[Layer]:
    """Little enough to see MNIST once in about a second. The stride spares most of the work on full-size images."""
    return [
        *normalized(Conv2D(32, 6, 2, use_bias=False), pool=True),
        *normalized(Conv2D(96, 3, use_bias=False), pool=True),
        Flatten(),
        *normalized(Dense(192, use_bias=False)),
    ]


def quick() -> list[Layer]:
    """Five narrow convolutions: most of the accuracy in about a minute."""
    return in_stages([24], [40, 48], [64, 96])


def champion() -> list[Layer]:
    """Six wider ones. Several such networks together do better than one large one."""
    return in_stages([32], [64, 64, 64], [128, 128])


def for_new_writers(steps: int) -> list[Layer]:
    """Strong distortions, or weaker ones if there are too few steps to learn from those."""
    strength = min(max(steps / 1500, 0.4), 1)
    distortion = RandomAffine(rotation=12 * strength, shift=0.2 * strength, zoom=0.4 * strength, shear=12 * strength)
    return [distortion, RandomLines()]


def in_stages(*stages: list[int]) -> list[Layer]:
    """Convolutions with these numbers of filters. Each stage ends by halving the image."""
    stack: list[Layer] = []
    for stage, widths in enumerate(stages):
        for place, filters in enumerate(widths, 1):
            conv = Conv2D(filters, 3 if stage else 5, padding="same", use_bias=False)
            stack += normalized(conv, pool=place == len(widths))
    return [*stack, Flatten(), *normalized(Dense(128, use_bias=False))]


def normalized(layer: Layer, *, pool: bool = False) -> list[Layer]:
    """`layer`, BatchNorm and ReLU. Pooling comes before those, so that they meet a quarter of the values."""
    return [layer, *([MaxPooling2D()] if pool else []), BatchNormalization(momentum=0.9), ReLU()]


def dense_block(units: int, dropout: float, momentum: float = 0.99) -> list[Layer]:
    """(C,) -> (units,)."""
    return [Dense(units, activation="relu"), BatchNormalization(momentum=momentum), Dropout(dropout)]


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it."""

    body: Callable[[], list[Layer]]  # from pixels in 0..1 to the features that the classifier takes
    smallest_side: int  # that the body takes; smaller images get a border
    optimizer: Callable[[LearningRate], Optimizer]
    learning_rate: float
    batch_size: int
    epochs: int
    validation_split: float = 0.1
    monitor: str = "val_accuracy"  # the score whose best epoch is kept
    patience: int = NEVER  # epochs without a better score before training stops
    schedule: Callable[[], Callback] | None = None
    cycle: Callable[[float, int], LearningRateSchedule] | None = None  # from peak and steps; the last epoch is kept
    label_smoothing: float = 0.0
    folds: int | None = None
    views: tuple[dict[str, Any], ...] = ()  # arguments of Affine, for test-time augmentation
    augmentation: Callable[[int], list[Layer]] | None = None  # before the body, from the number of steps
    flip: str | None = None  # the mode of a RandomFlip before the body
    title: str | None = None  # in place of the body's name

    @property
    def name(self) -> str:
        return self.title or getattr(self.body, "__name__", "own")

    def model(
        self,
        image_shape: Shape = (28, 28, 1),
        classes: int = 10,
        *,
        brightest: float = 255,
        device: str = "cpu",
        rows: int = 60_000,
    ) -> Sequential:
        """A new, compiled model that takes raw pixels from 0 to `brightest`. `rows` sets the length of a cycle."""
        stack = [
            Rescaling(1 / brightest),
            *self._resizing(image_shape),
            *(self.augmentation(self._steps(rows)) if self.augmentation else []),
            *self.body(),
            Dense(classes, activation="softmax"),
        ]
        return self.model_of(stack, image_shape, device=device, rows=rows)

    def model_of(self, stack: list[Layer], image_shape: Shape, *, device: str, rows: int) -> Sequential:
        """These layers, from raw pixels to probabilities, compiled to train in this recipe's way."""
        lacks_flip = self.flip and not any(isinstance(each, RandomFlip) and each.mode == self.flip for each in stack)
        flips = [RandomFlip(self.flip)] if self.flip and lacks_flip else []
        model = Sequential([Input(image_shape), *flips, *stack], device=device, name=self.name)
        rate = self.cycle(self.learning_rate, self._steps(rows)) if self.cycle else self.learning_rate
        loss = SparseCategoricalCrossentropy(label_smoothing=self.label_smoothing)
        model.compile(self.optimizer(rate), loss, ["accuracy"])
        return model

    def suited_to(self, rows: int) -> "Recipe":
        """Itself or, for a small set, with smaller batches and enough steps for weights and BatchNorm to settle.

        A few validation images cannot tell a plateau or a best epoch, so the rate then follows a cycle.
        """
        if rows >= STEPS_PER_EPOCH * self.batch_size:
            return self
        batch_size = max(SMALLEST_BATCH, rows // STEPS_PER_EPOCH)
        epochs = max(self.epochs, min(math.ceil(FEWEST_STEPS / math.ceil(rows / batch_size)), MOST_EPOCHS))
        return replace(self, batch_size=batch_size, epochs=epochs, cycle=self.cycle or cosine)

    def callbacks(self, verbose: int = 1) -> list[Callback]:
        """For a `fit` with validation: the schedule, and keeping the best epoch."""
        if self.cycle:
            return []
        keep_best = EarlyStopping(self.monitor, patience=self.patience, restore_best_weights=True, verbose=verbose)
        return [self.schedule(), keep_best] if self.schedule else [keep_best]

    def _steps(self, rows: int) -> int:
        return self.epochs * math.ceil(rows / self.batch_size)

    def _resizing(self, image_shape: Shape) -> list[Layer]:
        factor, sides = shrinking(image_shape)
        missing = [max(self.smallest_side - side, 0) for side in sides]
        shrink = [AveragePooling2D(factor, padding="same")] if factor > 1 else []
        border = [ZeroPadding2D([(n // 2, n - n // 2) for n in missing])] if any(missing) else []
        return [*shrink, *border]


def shrinking(image_shape: Shape) -> tuple[int, list[int]]:
    """The factor by which every recipe pools such images, and the height and width that this leaves."""
    factor = math.ceil(max(image_shape[:2]) / LONGEST_SIDE)
    return factor, [math.ceil(side / factor) for side in image_shape[:2]]


def plateau(patience: int, factor: float) -> Callable[[], Callback]:
    """Makes a schedule that cuts the rate when validation accuracy stalls."""
    return partial(ReduceLROnPlateau, "val_accuracy", factor, patience, verbose=1, min_lr=1e-5)


def cosine(peak: float, steps: int) -> CosineDecay:
    """It warms up over the first tenth of the steps."""
    return CosineDecay(peak / 50, steps - steps // 10, warmup_target=peak, warmup_steps=steps // 10)


_with_muon = partial(
    Recipe,
    smallest_side=8,
    optimizer=partial(Muon, ns_steps=3, weight_decay=0.05),
    batch_size=128,
    cycle=cosine,
    label_smoothing=0.1,
    augmentation=for_new_writers,
    views=({"zoom": -0.1}, {"zoom": -0.2}),
)
RECIPES = {
    recipe.name: recipe
    for recipe in [
        Recipe(wide5, 8, partial(Adam, epsilon=1e-8), 0.004, batch_size=128, epochs=20, schedule=plateau(4, 0.55)),
        Recipe(deep9, 8, Adam, 0.001, batch_size=100, epochs=15, validation_split=0.2),
        Recipe(compact4, 16, Adam, 0.001, batch_size=32, epochs=30, monitor="val_loss", patience=2),
        Recipe(classic5, 4, RMSprop, 0.001, batch_size=64, epochs=12, schedule=plateau(2, 0.6)),
        Recipe(
            sprint,
            20,
            partial(Adam, beta_1=0.7, beta_2=0.9),
            0.015,
            batch_size=256,
            epochs=1,
            validation_split=0.02,
            cycle=OneCycle,
            label_smoothing=0.1,
        ),
        _with_muon(quick, learning_rate=0.03, epochs=4),
        _with_muon(champion, learning_rate=0.02, epochs=16, folds=5),
    ]
}


def get(name: str) -> Recipe:
    """Change its settings with `dataclasses.replace`."""
    return RECIPES[one_of("recipe", name, list(RECIPES))]
