"""Scoring a finished run, and writing its predictions, tables and report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scratchnet.analysis.metrics import accuracy_interval, best_epochs, epoch_table, group_accuracy
from scratchnet.analysis.report import Results, Scored, report_html
from scratchnet.classifiers import probability_table
from scratchnet.data import Competition, write_submission, write_table
from scratchnet.data.layouts import TEST_PROBABILITIES
from scratchnet.experiments.datasets import GENERATED_NOTICE
from scratchnet.experiments.plan import Plan
from scratchnet.experiments.rows import digest, fingerprints, was_trained_on
from scratchnet.experiments.run_folder import SETTINGS_FILE, write_json
from scratchnet.experiments.validation import Validation
from scratchnet.files import atomic_write
from scratchnet.models import Model
from scratchnet.names import name_array

MOST_PROBABILITY_COLUMNS = 100


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    device: str
    history: pd.DataFrame  # a row for each fold and epoch
    held_out: pd.DataFrame  # from held_out_table
    train_seconds: float
    before_pseudo_labels: dict[str, Any] | None = None  # the metrics

    def report(self, folder: Path, model: Model) -> dict[str, Any]:
        """Print the scores, write all files but the model and the predictions, and return the metrics."""
        results = self._write_scores(folder, model)
        print("\n".join(f"{title}: {value} ({meaning})" for title, value, meaning in results.headlines()), flush=True)
        with atomic_write(folder / "report.html") as file:
            file.write(report_html(results).encode(errors="backslashreplace"))
        return results.metrics

    def keep(self, folder: Path, model: Model) -> dict[str, Any]:
        """Write the run as it is before pseudo-labels, but for a report, and return the metrics."""
        folder.mkdir(exist_ok=True)
        write_json(folder / SETTINGS_FILE, self.plan.identity | {"pseudo_label": None})
        model.save(folder / "model.npz")
        write_predictions(folder, model, self.plan.data)
        return self._write_scores(folder, model).metrics

    def _write_scores(self, folder: Path, model: Model) -> Results:
        results = self._results(model)
        write_table(folder / "history.csv", self.history)
        write_table(folder / "epochs.csv", epoch_table(self.history))
        write_table(folder / "validation.csv", self.held_out)
        write_json(folder / "metrics.json", results.metrics)
        return results

    def _results(self, model: Model) -> Results:
        plan, data = self.plan, self.plan.data
        rows, labels, predicted = (name_array(self.held_out[name].tolist()) for name in ("row", "label", "predicted"))
        validation = Scored(plan.validation.rows.images[rows], labels, predicted)
        others, scored_rows = self._other_sets(model)
        metrics: dict[str, Any] = {"val_accuracy": validation.accuracy}
        by_group = group_accuracy(labels, predicted, self.held_out["group"]) if "group" in self.held_out else None
        if by_group is not None:
            metrics["val_accuracy_interval"] = accuracy_interval(by_group)
        metrics |= {f"{name}_accuracy": scored.accuracy for name, scored in others.items()}
        if "dig" in others:
            metrics["blended_score"] = (7 * validation.accuracy + others["dig"].accuracy) / 8
        metrics |= best_epochs(epoch_table(self.history))
        metrics |= {"train_seconds": self.train_seconds, "generated_data": data.generated, "scored_rows": scored_rows}
        if self.before_pseudo_labels:
            metrics["before_pseudo_labels"] = self.before_pseudo_labels
        settings = plan.identity | {
            "device": self.device,
            "data": "generated digits" if data.generated else str(plan.settings.data or "Kannada-MNIST"),
            "from": plan.settings.from_model,
            "also": ", ".join(map(str, plan.settings.also)) or None,
        }
        dig = others.get("dig")
        return Results(model, data, self.history, validation, dig, metrics, settings, notice(plan), by_group)

    def _other_sets(self, model: Model) -> tuple[dict[str, Scored], dict[str, Any]]:
        """Each labelled set is scored on the rows that the model was not trained on, if there are any."""
        data, scored, scored_rows = self.plan.data, {}, {}
        own_val = data.val if self.plan.validation.rows is data.train else None  # unless it was validated on
        for name, part in (("dig", data.dig), ("test", data.test), ("own_val", own_val)):
            if part and part.labels is not None:
                is_new = ~was_trained_on(model, part.images)
                images = part.images[is_new]
                scored_rows[name] = {"count": len(images), "of": len(is_new), "digest": digest(fingerprints(images))}
                if len(images):
                    scored[name] = Scored(images, part.labels[is_new], model.predict_labels(images))
        return scored, scored_rows


def notice(plan: Plan) -> str | None:
    """Why the scores may mislead."""
    if plan.data.generated:
        return GENERATED_NOTICE
    if plan.start and not plan.start.knows_its_rows:
        return (
            f"{plan.start.path} does not record which images it was trained on. "
            "If it has seen any of those that are scored here, the scores are too high."
        )
    return None


def held_out_table(validation: Validation, names: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """Each validation row, given in the order of the folds, with the prediction of the model that held it out."""
    rows = np.concatenate([held_out for _, held_out in validation.splits])
    labels = np.asarray(validation.rows.labels)[rows]
    table = {"row": rows, "label": labels, "predicted": names[probabilities.argmax(axis=1)]}
    known = {"group": validation.groups, "id": validation.rows.ids, "file": validation.rows.files}
    table |= {name: column[rows] for name, column in known.items() if column is not None}
    if len(names) <= MOST_PROBABILITY_COLUMNS:
        table |= {f"p({name})": column for name, column in zip(names, probabilities.T, strict=True)}
    else:
        table["p_label"] = probabilities[np.arange(len(rows)), np.searchsorted(names, labels)]
        table["p_predicted"] = probabilities.max(axis=1)
    return pd.DataFrame(table).sort_values("row")


def write_predictions(folder: Path, model: Model, data: Competition) -> None:
    if (test := data.test) and test.ids is not None:
        write_submission(
            folder / "submission.csv", test.ids, model.predict_labels(test.images), data.submission_columns
        )
        table = probability_table(model, test.images)
        table.insert(0, data.submission_columns[0], test.ids, allow_duplicates=True)
        write_table(folder / TEST_PROBABILITIES, table)
