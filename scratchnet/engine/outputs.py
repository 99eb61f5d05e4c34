"""The job that gives all of a model's outputs, in either mode."""

from dataclasses import dataclass

from scratchnet.backend import Array, Step, batch_first
from scratchnet.engine import jobs
from scratchnet.engine.batch import Examples
from scratchnet.layers import Chain


@dataclass(frozen=True)
class Outputs(jobs.Predict):
    training: bool = False

    def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
        y = chain.forward(jobs.inside(examples.x, step), step)[0]
        return [batch_first(each) for each in (y if isinstance(y, tuple) else [y])]
