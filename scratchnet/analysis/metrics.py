"""Tables of how well a classifier did. Labels may be numbers or words."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scratchnet.names import concatenated_names

MOVING_EPOCHS = 10


def class_counts(labels: ArrayLike) -> pd.Series:
    """Rows in each class."""
    names, counts = np.unique(np.asarray(labels), return_counts=True)
    return pd.Series(counts, index=names, name="rows")


def comparable(labels: ArrayLike, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both as arrays of one dtype, so that the number 3 meets the word "3"."""
    labels, predicted = np.asarray(labels), np.asarray(predicted)
    if labels.ndim != 1 or labels.shape != predicted.shape or not len(labels):
        raise ValueError(
            f"Expected one label and one prediction a row; got shapes {labels.shape} and {predicted.shape}."
        )
    both = concatenated_names([labels, predicted])
    return both[: len(labels)], both[len(labels) :]


def confusion_matrix(labels: ArrayLike, predicted: ArrayLike) -> pd.DataFrame:
    """Counts, with a row for each true class and a column for each predicted one."""
    names, classes = np.unique(np.concatenate(comparable(labels, predicted)), return_inverse=True)
    true, guessed = classes.reshape(2, -1)
    counts = np.bincount(true * len(names) + guessed, minlength=len(names) ** 2).reshape(len(names), -1)
    return pd.DataFrame(counts, index=pd.Index(names, name="true"), columns=pd.Index(names, name="predicted"))


def classification_report(labels: ArrayLike, predicted: ArrayLike) -> pd.DataFrame:
    """Precision, recall, F1 and support for each class, then their micro and macro averages. 0/0 counts as 0."""
    names, classes = np.unique(np.concatenate(comparable(labels, predicted)), return_inverse=True)
    true, guesses = classes.reshape(2, -1)
    counts = (np.bincount(each, minlength=len(names)) for each in (true[true == guesses], guesses, true))
    right, guessed, support = (np.append(n, n.sum()) for n in counts)
    scores = {
        "precision": right / np.maximum(guessed, 1),
        "recall": right / np.maximum(support, 1),
        "f1": 2 * right / (guessed + support),
    }
    columns = {name: np.append(score, score[:-1].mean()) for name, score in scores.items()}
    index = pd.Index([*names.tolist(), "micro avg", "macro avg"], name="class")
    return pd.DataFrame(columns | {"support": np.append(support, support[-1])}, index=index)


def group_accuracy(labels: ArrayLike, predicted: ArrayLike, groups: ArrayLike) -> pd.DataFrame:
    """The accuracy and the number of images in each group, such as each writer."""
    table = pd.DataFrame({"right": np.equal(*comparable(labels, predicted)), "group": np.asarray(groups)})
    return table.groupby("group").agg(accuracy=("right", "mean"), images=("right", "size"))


def accuracy_interval(by_group: pd.DataFrame, level: float = 0.95) -> tuple[float, float]:
    """From `group_accuracy`: a t interval for the accuracy over all writers, with each group as one observation."""
    count, share = len(by_group), by_group["images"] / by_group["images"].sum()
    if count < 2:
        return 0.0, 1.0
    mean = (share * by_group["accuracy"]).sum()
    error = np.sqrt(((share * (by_group["accuracy"] - mean)) ** 2).sum() * count / (count - 1))
    t = np.quantile(np.abs(np.random.default_rng(0).standard_t(count - 1, 10**6)), level)  # NumPy has no t table
    return max(0.0, float(mean - t * error)), min(1.0, float(mean + t * error))


def likeliest_classes(probabilities: np.ndarray, count: int) -> list[int]:
    """In order, the numbers of the `count` classes that reach the highest probability in any row."""
    return sorted(np.argsort(-probabilities.max(axis=0))[:count].tolist())


def epoch_table(history: pd.DataFrame) -> pd.DataFrame:
    """From a row for each fold and epoch to a row for each epoch that all folds reached.

    It has each fold's validation accuracy, the means over folds, and the mean's average over the last 10 epochs.
    """
    by_fold = (
        history.pivot(index="epoch", columns="fold", values="val_accuracy").dropna().add_prefix("val_accuracy_fold_")
    )
    table = by_fold.join(history.drop(columns="fold").groupby("epoch").mean())
    table["val_accuracy_moving"] = table["val_accuracy"].rolling(MOVING_EPOCHS, min_periods=1).mean()
    for name, epoch in best_epochs(table.reset_index()).items():
        table[name] = table.index == epoch
    return table.reset_index()


def best_epochs(table: pd.DataFrame) -> dict[str, int]:
    columns = {"best_epoch_by_mean": "val_accuracy", "best_epoch_by_moving_average": "val_accuracy_moving"}
    return {name: int(table["epoch"].iloc[table[column].argmax()]) for name, column in columns.items()}
