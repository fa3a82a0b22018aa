import pytest

from oceanhalo.comm import launcher


@pytest.mark.parametrize(
    ("more", "local_rank", "name"),
    [
        ({}, 3, "srun"),
        ({"PMI_SIZE": 8}, 3, "srun"),
        ({"PMI_SIZE": 32}, None, "a PMI launcher"),
        ({"PMI_SIZE": 8, "MPI_LOCALRANKID": 1}, 1, "MPICH's mpirun"),
    ],
)
def test_slurms_local_rank_holds_where_srun_started_the_ranks(monkeypatch, more, local_rank, name):
    monkeypatch.delenv(launcher.SERIAL)
    for variable, value in {"SLURM_STEP_NUM_TASKS": 8, "SLURM_LOCALID": 3, **more}.items():
        monkeypatch.setenv(variable, str(value))
    assert (launcher.local_rank(), launcher.name()) == (local_rank, name)
