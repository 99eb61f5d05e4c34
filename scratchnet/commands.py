"""What each `scratchnet` command does."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from scratchnet import analysis, classifiers, experiments, gradient_check
from scratchnet.analysis.galleries import COLUMNS
from scratchnet.analysis.metrics import likeliest_classes
from scratchnet.analysis.report import BACKGROUND_IMAGES
from scratchnet.classifiers import class_names, load_classifier, model_file, probability_table
from scratchnet.data import ImageSet, write_table
from scratchnet.data.competition import table_text, usual_columns, usual_ids
from scratchnet.data.for_model import as_one_set, read_like
from scratchnet.data.layouts import found_sets
from scratchnet.data.sources import noting_inputs
from scratchnet.experiments import Experiment, kannada_data
from scratchnet.experiments.comparison import comparison_rows
from scratchnet.experiments.rows import was_trained_on
from scratchnet.files import atomic_write
from scratchnet.gradient_check import samples
from scratchnet.models import Model, load_model
from scratchnet.own_recipes import as_recipe
from scratchnet.settings import Settings
from scratchnet.tables import text_table
from scratchnet.utils import set_random_seed

FEWEST_BACKGROUND_IMAGES = 20


def train(settings: Settings) -> None:
    with Experiment(settings, kannada_data(settings)) as experiment:
        model = experiment.train()
        experiment.write_model(model)
        experiment.write_submission(model)
        experiment.write_report(model)


def predict(options: Namespace) -> None:
    with _guarding_inputs(options.out, options.model):
        model = _classifier(options)
        found = _read(model, options.inputs, options)
    columns = model.metadata.get("submission_columns", usual_columns(found))
    if not isinstance(columns, list | tuple) or list(map(type, columns)) != [str, str]:
        raise ValueError(f"{options.model}: the submission_columns in its metadata must be two names; got {columns!r}.")
    id_column, label_column = columns
    if options.probabilities:
        table = probability_table(model, found.images)
    else:
        table = pd.DataFrame({label_column: model.predict_labels(found.images)})
    table.insert(0, id_column, usual_ids(found), allow_duplicates=True)
    if options.out is None:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")  # this is data, so no name may be spelled another way
        print(table_text(table), end="")
    else:
        write_table(options.out, table)
        print(f"Wrote {len(table):,} predictions to {options.out}.")


def evaluate(options: Namespace) -> None:
    model = _classifier(options)
    found = _read(model, options.inputs, options, needs_labels=True)
    if found.labels is None:
        raise ValueError(
            "The images have no labels to evaluate against. Name their column with --label-column; "
            "for pictures, give the folder that holds their class folders or their labels.csv."
        )
    if unknown := sorted(set(map(str, found.labels)) - set(map(str, class_names(model)))):
        raise ValueError(f"The model has no class {unknown[0]}; its classes are {class_names(model)}.")
    scores = analysis.classification_report(found.labels, model.predict_labels(found.images))
    print(scores.to_string(float_format="{:.4f}".format))
    print(f"\nAccuracy: {scores['recall'].iloc[-2]:.2%} of {len(found.labels):,} images")
    if seen := was_trained_on(model, found.images).sum():
        print(f"warning: the model was trained on {seen:,} of them, so expect less on new images.", file=sys.stderr)


def blend(options: Namespace) -> None:
    with _guarding_inputs(options.out, *options.models):
        models = list(map(load_classifier, options.models))
    try:
        classifiers.blend(models).save(options.out)
    except ValueError as error:
        raise ValueError(f"Cannot blend {', '.join(map(str, options.models))}. {error}") from None
    print(f"Wrote {options.out}, the mean of {len(models)} models.")
    print(f"For its submission: scratchnet predict {options.out} TEST --out submission.csv")


def compare(options: Namespace) -> None:
    rows = comparison_rows(experiments.compare(options.runs))
    print(text_table(rows, "<" + ">" * (len(rows[0]) - 1)))


def explain(options: Namespace) -> None:
    with _guarding_inputs(options.out, options.model):
        model = _classifier(options)
        found = _read(model, options.inputs, options)
        pool = (_read(model, [options.background], options) if options.background else found).images
    rows, names = options.rows or list(range(min(5, len(found.images)))), np.asarray(class_names(model))
    if max(rows) >= len(found.images):
        raise ValueError(f"--rows names image {max(rows)}, but the last is {len(found.images) - 1}.")
    images = found.images[rows]
    probabilities = model.predict(images, verbose=0)
    if options.method == "grad-cam":
        figure = analysis.plot_grad_cam(
            images, analysis.grad_cam(model, images), list(names[probabilities.argmax(axis=1)])
        )
    else:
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
    with _guarding_inputs(options.out, options.model):
        model = load_model(model_file(options.model))
    model.export(options.out)
    print(f"Wrote {options.out}.")


def gradcheck(options: Namespace) -> None:
    set_random_seed(0)
    if options.model and options.recipe:
        raise ValueError("Give a MODEL or --recipe, not both.")
    if options.model or options.recipe:
        model = load_model(model_file(options.model)) if options.model else as_recipe(options.recipe).model()
        reports = [(model.name, gradient_check.gradcheck(model, entries=6))]
    else:
        reports = [(name, check()) for name, check in samples.checks()]
    print("\n\n".join(f"{name}\n{report}" for name, report in reports))
    if failed := dict.fromkeys(name for name, report in reports if not report.ok):
        sys.exit(f"\nFAILED: {', '.join(failed)}")
    print("\nAll gradients agree with finite differences.")


def _classifier(options: Namespace) -> Model:
    model = load_classifier(options.model, options.device)
    model.run_eagerly = options.eager
    if options.pictures:
        model.pixel_style = (model.pixel_style or {}) | {"pictures": options.pictures}
    return model


def _read(model: Model, paths: Sequence[Path], options: Namespace, *, needs_labels: bool = False) -> ImageSet:
    """Of several sets, the one that --set names, or else one that was not trained on."""
    sets = []
    for path in paths:
        with found_sets(path, options.label_column if needs_labels else "none") as (_, found):
            wanted = [options.set] if options.set and len(found) > 1 else ["test", "val", "train"]
            if not (parts := [part for part in wanted if part in found]):
                raise ValueError(f"{path} has no {options.set} set, only {', '.join(found)}.")
            for part in parts:
                images = read_like(found[part], model.input_shape or (), model.pixel_style, options.label_column, part)
                if images.labels is not None or not needs_labels:
                    break
        if len(found) > 1:
            print(f"Using the {part} set of {path}; --set chooses another.", file=sys.stderr)
        sets.append(images)
    return as_one_set(paths, sets)


@contextmanager
def _guarding_inputs(out: Path | None, *models: Path) -> Iterator[None]:
    """Put all reading inside this. It refuses an --out that is one of the files read."""
    if out and (not out.parent.is_dir() or out.is_dir()):
        raise ValueError(f"--out must name a file in an existing folder; got {out}.")
    with noting_inputs() as inputs:
        yield
    if out and out.exists() and any(map(out.samefile, [*map(model_file, models), *inputs])):
        raise ValueError(f"--out would overwrite the input {out}.")
