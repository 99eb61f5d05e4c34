"""Models that label images: opening one, tabulating its probabilities, and blending several."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scratchnet.engine.logits import up_to_logits
from scratchnet.files import StrPath
from scratchnet.layers import Ensemble, Input
from scratchnet.models import Model, Sequential, load_model
from scratchnet.optimizers import Adam
from scratchnet.optimizers.schedules import OneCycle
from scratchnet.pixels import preparation


def model_file(path: StrPath) -> Path:
    """A run's folder stands for its model."""
    return Path(path, "model.npz") if Path(path).is_dir() else Path(path)


def load_classifier(path: StrPath, device: str = "cpu", custom_objects: Mapping[str, Any] | None = None) -> Model:
    model = load_model(model_file(path), custom_objects, device=device)
    if model.output_shape is None or len(model.output_shape) != 1:
        raise ValueError(f"{path} is not a classifier: its outputs have shape {model.output_shape}.")
    if (names := len(class_names(model))) != max(2, model.output_shape[0]):
        raise ValueError(f"{path} has {names} class_names for {model.output_shape[0]} outputs.")
    return model


def class_names(model: Model) -> list:
    return list(range(max(2, *model.output_shape or ())) if model.class_names is None else model.class_names)


def probability_table(model: Model, images: np.ndarray) -> pd.DataFrame:
    """A column for each class. A single output is that of the second."""
    probabilities = model.predict(images, verbose=0)
    return pd.DataFrame(probabilities, columns=pd.Index(class_names(model)[-probabilities.shape[1] :]))


def blend(models: Sequence[Model]) -> Model:
    """A new model that gives the mean of their probabilities. They must agree in their classes and their input."""
    if len(models) < 2:
        raise ValueError("A blend needs at least two models.")
    first = models[0]
    for number, model in enumerate(models, 1):
        if model.input_shape != first.input_shape:
            raise ValueError(f"Model {number} takes images of {model.input_shape}, but model 1 {first.input_shape}.")
        if model.output_shape != first.output_shape:
            raise ValueError(f"Model {number} has the classes {class_names(model)}, but model 1 {class_names(first)}.")
        if (preparation(model.pixel_style) is None) != (preparation(first.pixel_style) is None):
            raise ValueError(f"Of models 1 and {number}, only one has a pixel_style that says what input it takes.")
        if not up_to_logits(model):
            raise ValueError(f"Model {number} gives no probabilities: it must end in softmax or sigmoid.")
    return finished(wrapped(Ensemble(models), first, "blend"), first)


def wrapped(ensemble: Ensemble, like: Model, name: str) -> Sequential:
    model = Sequential([Input(like.input_shape or ()), ensemble], device=like.device, dtype=like.dtype, name=name)
    model.run_eagerly = like.run_eagerly
    return model


def finished(wrapper: Model, like: Model) -> Model:
    """Unwrapped, and compiled to be evaluated. Its training is over, so `fit` asks for a new optimizer."""
    model = wrapper.unwrapped()
    if like.compiled:
        model.compile(Adam(OneCycle(0.001, 1)), like.loss, like.metrics, run_eagerly=like.run_eagerly)
        model.optimizer.iterations = 1
    return model
