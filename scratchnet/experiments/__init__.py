"""A recipe trained on a data set, from the options to a folder of results."""

from scratchnet.classifiers import blend
from scratchnet.experiments.comparison import compare
from scratchnet.experiments.datasets import given_data, kannada_data
from scratchnet.experiments.experiment import Experiment
from scratchnet.settings import Settings

__all__ = ["Experiment", "Settings", "blend", "compare", "given_data", "kannada_data"]
