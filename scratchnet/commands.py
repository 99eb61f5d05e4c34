"""What each `scratchnet` command does."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scratchnet import analysis, gradient_check, losses, recipes
from scratchnet.analysis.galleries import COLUMNS
from scratchnet.analysis.metrics import likeliest_classes
from scratchnet.analysis.report import BACKGROUND_IMAGES
from scratchnet.data import ImageSet, read_for_model, write_table
from scratchnet.data.competition import table_text
from scratchnet.experiments import Experiment, kannada_data
from scratchnet.files import atomic_write
from scratchnet.layers.samples import SAMPLE_BATCH, one_of_each
from scratchnet.models import Sequential, load_model
from scratchnet.settings import Settings
from scratchnet.utils import set_random_seed

FEWEST_BACKGROUND_IMAGES = 20


def train(settings: Settings) -> None:
    with Experiment(settings, kannada_data(settings)) as experiment:
        model = experiment.train()
        experiment.write_model(model)
        experiment.write_submission(model)
        experiment.write_report(model)


def predict(options: Namespace) -> None:
    _check_out(options)
    model, found = _model_and_images(options)
    usual = ("ImageId", "Label") if found.ids is None else ("id", "label")
    id_column, label_column = model.metadata.get("submission_columns", usual)
    ids = np.arange(1, len(found.images) + 1) if found.ids is None else found.ids
    if options.probabilities:
        table = pd.DataFrame(model.predict(found.images, verbose=0), columns=_class_names(model))
    else:
        table = pd.DataFrame({label_column: model.predict_labels(found.images)})
    table.insert(0, id_column, ids, allow_duplicates=True)
    if options.out is None:
        print(table_text(table), end="")
    else:
        write_table(options.out, table)
        print(f"Wrote {len(table):,} predictions to {options.out}.")


def evaluate(options: Namespace) -> None:
    model, found = _model_and_images(options)
    if found.labels is None:
        raise ValueError("The images have no labels to evaluate against. Name their column with --label-column.")
    if unknown := sorted(set(map(str, found.labels)) - set(map(str, _class_names(model)))):
        raise ValueError(f"The model has no class {unknown[0]}; its classes are {_class_names(model)}.")
    scores = analysis.classification_report(found.labels, model.predict_labels(found.images))
    print(scores.to_string(float_format="{:.4f}".format))
    print(f"\nAccuracy: {scores['recall'].iloc[-2]:.2%} of {len(found.labels):,} images")


def explain(options: Namespace) -> None:
    _check_out(options)
    model, found = _model_and_images(options)
    rows, names = options.rows or list(range(min(5, len(found.images)))), np.asarray(_class_names(model))
    if max(rows) >= len(found.images):
        raise ValueError(f"--rows names image {max(rows)}, but the last is {len(found.images) - 1}.")
    images = found.images[rows]
    probabilities = model.predict(images, verbose=0)
    if options.method == "grad-cam":
        figure = analysis.plot_grad_cam(
            images, analysis.grad_cam(model, images), list(names[probabilities.argmax(axis=1)])
        )
    else:
        pool = _read(model, [options.background], options).images if options.background else found.images
        if not options.background and len(pool) < FEWEST_BACKGROUND_IMAGES:
            pool = np.full_like(images[:1], np.median(images))
        background = pool[np.random.default_rng(0).permutation(len(pool))[:BACKGROUND_IMAGES]]
        classes = likeliest_classes(probabilities, COLUMNS)
        values = analysis.shap_values(model, images, background, classes=classes, logits=True)
        figure = analysis.plot_shap(images, values, list(names[classes]))
    with atomic_write(options.out) as file:
        figure.savefig(file, format=options.out.suffix[1:] or "png", dpi=150, bbox_inches="tight")
    print(f"Wrote {options.out}.")


def export(options: Namespace) -> None:
    _check_out(options)
    load_model(options.model).export(options.out)
    print(f"Wrote {options.out}.")


def gradcheck(options: Namespace) -> None:
    set_random_seed(0)
    if options.model and options.recipe:
        raise ValueError("Give a MODEL or --recipe, not both.")
    if options.model or options.recipe:
        model = load_model(options.model) if options.model else recipes.get(options.recipe).model()
        reports = {model.name: gradient_check.gradcheck(model, entries=6)}
    else:
        reports = {type(layer).__name__: gradient_check.gradcheck(layer, SAMPLE_BATCH) for layer in one_of_each()}
        reports |= {name: gradient_check.gradcheck(name, (4, 5)) for name in losses.BY_NAME if name != "mse"}
    print("\n\n".join(f"{name}\n{report}" for name, report in reports.items()))
    if failed := [name for name, report in reports.items() if not report.ok]:
        sys.exit(f"\nFAILED: {', '.join(failed)}")
    print("\nAll gradients agree with finite differences.")


def _model_and_images(options: Namespace) -> tuple[Sequential, ImageSet]:
    model = load_model(options.model, device=options.device)
    if len(model.output_shape or ()) != 1:
        raise ValueError(f"{options.model} is not a classifier: its outputs have shape {model.output_shape}.")
    return model, _read(model, options.inputs, options)


def _read(model: Sequential, paths: Sequence[Path], options: Namespace) -> ImageSet:
    return read_for_model(paths, model.input_shape or (), model.pixel_style, label_column=options.label_column)


def _class_names(model: Sequential) -> list:
    return list(range((model.output_shape or (0,))[0]) if model.class_names is None else model.class_names)


def _check_out(options: Namespace) -> None:
    if options.out is None:
        return
    if not options.out.parent.is_dir() or options.out.is_dir():
        raise ValueError(f"--out must name a file in an existing folder; got {options.out}.")
    sources = [options.model, *getattr(options, "inputs", ()), getattr(options, "background", None)]
    if options.out.exists() and any(source and source.exists() and options.out.samefile(source) for source in sources):
        raise ValueError(f"--out would overwrite the input {options.out}.")
