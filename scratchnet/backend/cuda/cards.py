"""Giving each of a job's processes on a machine its own card."""

import os
from typing import Any

# Where launchers put a process's place on its machine. The schedulers' come last: mpiexec may run inside their jobs.
PLACE_VARIABLES = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "FLUX_TASK_LOCAL_ID",
    "SLURM_LOCALID",
)


def take_own_card(cupy: Any) -> None:
    """Call it before anything touches a card. MPI is not asked, since a model may be built before MPI starts."""
    if place := next((int(os.environ[name]) for name in PLACE_VARIABLES if name in os.environ), 0):
        cupy.cuda.Device(place % cupy.cuda.runtime.getDeviceCount()).use()
