"""Scores, attributions and figures. Every function returns data or a matplotlib figure, and shows nothing."""

from scratchnet.analysis.attributions import grad_cam, shap_values
from scratchnet.analysis.charts import plot_class_counts, plot_confusion_matrix, plot_group_accuracy, plot_history
from scratchnet.analysis.galleries import (
    plot_augmentation,
    plot_feature_maps,
    plot_filters,
    plot_grad_cam,
    plot_mistakes,
    plot_pca,
    plot_predictions,
    plot_samples,
    plot_shap,
)
from scratchnet.analysis.inspection import activations, augment, feature_maps, principal_components
from scratchnet.analysis.metrics import (
    accuracy_interval,
    class_counts,
    classification_report,
    confusion_matrix,
    epoch_table,
    group_accuracy,
)

__all__ = [
    "accuracy_interval",
    "activations",
    "augment",
    "class_counts",
    "classification_report",
    "confusion_matrix",
    "epoch_table",
    "feature_maps",
    "grad_cam",
    "group_accuracy",
    "plot_augmentation",
    "plot_class_counts",
    "plot_confusion_matrix",
    "plot_feature_maps",
    "plot_filters",
    "plot_grad_cam",
    "plot_group_accuracy",
    "plot_history",
    "plot_mistakes",
    "plot_pca",
    "plot_predictions",
    "plot_samples",
    "plot_shap",
    "principal_components",
    "shap_values",
]
