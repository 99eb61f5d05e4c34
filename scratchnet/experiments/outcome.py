"""Scoring a finished run, and writing its tables and report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from scratchnet.analysis.metrics import accuracy_interval, best_epochs, epoch_table, group_accuracy
from scratchnet.analysis.report import Results, Scored, report_html
from scratchnet.data import Competition, ImageSet, write_table
from scratchnet.experiments.datasets import GENERATED_NOTICE
from scratchnet.experiments.run_folder import write_json
from scratchnet.files import atomic_write
from scratchnet.models import Sequential
from scratchnet.names import name_array


@dataclass(frozen=True)
class Outcome:
    rows: ImageSet  # that were split for training and validation
    history: pd.DataFrame  # a row for each fold and epoch
    held_out: pd.DataFrame  # row, label, predicted, perhaps group, and each class's probability
    train_seconds: float

    def write(self, folder: Path, model: Sequential, data: Competition, settings: dict[str, Any]) -> dict[str, Any]:
        """Print the scores, write all files but the model and the submission, and return the metrics."""
        results = self._results(model, data, settings)
        print("\n".join(f"{title}: {value}" for title, value in results.headlines()), flush=True)
        write_table(folder / "history.csv", self.history)
        write_table(folder / "epochs.csv", epoch_table(self.history))
        write_table(folder / "validation.csv", self.held_out)
        write_json(folder / "metrics.json", results.metrics)
        with atomic_write(folder / "report.html") as file:
            file.write(report_html(results).encode(errors="backslashreplace"))
        return results.metrics

    def _results(self, model: Sequential, data: Competition, settings: dict[str, Any]) -> Results:
        rows, labels, predicted = (name_array(self.held_out[name].tolist()) for name in ("row", "label", "predicted"))
        validation = Scored(self.rows.images[rows], labels, predicted)
        own_val = data.val if self.rows is data.train else None  # unless it was validated on
        others = {
            name: Scored(part.images, part.labels, model.predict_labels(part.images))
            for name, part in (
                ("dig", data.dig),
                ("test", data.test),
                ("own_val", own_val),
            )
            if part and part.labels is not None
        }
        metrics: dict[str, Any] = {"val_accuracy": validation.accuracy}
        by_group = group_accuracy(labels, predicted, self.held_out["group"]) if "group" in self.held_out else None
        if by_group is not None:
            metrics["val_accuracy_interval"] = accuracy_interval(by_group)
        metrics |= {f"{name}_accuracy": scored.accuracy for name, scored in others.items()}
        if "dig" in others:
            metrics["blended_score"] = (7 * validation.accuracy + others["dig"].accuracy) / 8
        metrics |= best_epochs(epoch_table(self.history))
        metrics |= {"train_seconds": self.train_seconds, "generated_data": data.generated}
        notice = GENERATED_NOTICE if data.generated else None
        return Results(model, data, self.history, validation, others.get("dig"), metrics, settings, notice, by_group)
