"""A recipe trained on a data set, from the options to a folder of results."""

from scratchnet.experiments.datasets import given_data, kannada_data
from scratchnet.experiments.experiment import Experiment
from scratchnet.settings import Settings

__all__ = ["Experiment", "Settings", "given_data", "kannada_data"]
