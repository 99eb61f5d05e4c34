import os
import sys

import pytest

import scratchnet as sn


@pytest.fixture
def launch(monkeypatch):
    """Sets a launcher's variables, on a machine without mpi4py."""
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    return lambda variables: monkeypatch.setattr(os, "environ", dict(each.split("=") for each in variables.split()))


@pytest.mark.parametrize(
    "variables",
    [
        "SLURM_NTASKS=4",
        "PMI_RANK=0 PMI_SIZE=1",
        "PMI_RANK=0 SLURM_NTASKS=1",
        "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=4",
        "PMIX_RANK=0 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1",
    ],
)
def test_one_task_runs_alone_without_mpi4py(launch, variables):
    launch(variables)
    with sn.mpi.world() as cluster:
        assert cluster.size == 1


@pytest.mark.parametrize(
    "variables",
    [
        "PMI_ID=0",
        "PMI_ID=0 PMI_RANK=0 PMI_SIZE=1 SLURM_NTASKS=1",
        "PMI_RANK=0 PMI_SIZE=2 SLURM_NTASKS=1",
        "PMIX_RANK=1",
        "PMIX_RANK=0 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 SLURM_NTASKS=1",
    ],
)
def test_one_of_several_tasks_never_runs_alone(launch, variables):
    launch(variables)
    with pytest.raises(ImportError, match="mpi4py"), sn.mpi.world():
        pass
