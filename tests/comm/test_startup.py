import pytest

from tests.support import launch

DOMAIN = "import oceanhalo as oh; d = oh.Domain(oh.Grid(x=oh.Axis(4)), device={!r}); print(d.device, d.ranks)"
NO_MPI = "import sys; sys.modules['mpi4py'] = None; "
NO_CUPY = "import sys; sys.modules['cupy'] = None; "


def test_importing_is_light():
    code = "import sys, oceanhalo; print([n for n in ('mpi4py', 'numba', 'cupy', 'h5py', 'typer') if n in sys.modules])"
    assert launch.succeed("-c", code).stdout.strip() == "[]"


@pytest.mark.parametrize(
    ("prefix", "env"),
    [
        ("", {"MPI4PY_LIBMPI": "/no/libmpi.so"}),
        (NO_MPI, {}),
        ("", {"SLURM_NTASKS": 8, "SLURM_LOCALID": 0}),
        ("", {"PMI_SIZE": 4, "OCEANHALO_SERIAL": 1}),
    ],
)
@pytest.mark.slow
def test_one_process_runs_with_no_mpi_and_inside_an_allocation(prefix, env):
    assert launch.succeed("-c", prefix + DOMAIN.format("auto"), **env).stdout.split() == ["cpu", "1"]


@pytest.mark.parametrize(("prefix", "phrase"), [("", "sees each of them alone"), (NO_MPI, "no MPI library")])
def test_serial_copies_are_refused(prefix, phrase):
    result = launch.run("-c", prefix + DOMAIN.format("auto"), SLURM_STEP_NUM_TASKS=4)
    launch.assert_one_message(result, "started 4 processes", phrase)


@pytest.mark.parametrize("library", ["MPICH", "Open MPI"])
def test_the_other_mpis_launcher_is_refused_once(library):
    result = launch.run("-m", "oceanhalo.bench", ranks=3, **launch.crossed(library))
    launch.assert_one_message(result, "started 3 processes", "mpirun that belongs to this MPI")


@pytest.mark.parametrize(
    ("prefix", "env", "phrase"),
    [(NO_CUPY, {}, "CuPy is not installed"), ("", {"STANDIN_FAULT": "stub-driver"}, "stub")],
)
@pytest.mark.slow
def test_a_gpu_out_of_reach_is_a_warning_unless_it_was_asked_for(prefix, env, phrase):
    result = launch.succeed("-c", prefix + DOMAIN.format("auto"), gpu="standin", **env)
    assert result.stdout.split() == ["cpu", "1"]
    assert "warning: running on the CPU" in result.stderr and phrase in result.stderr
    launch.assert_one_message(launch.run("-c", prefix + DOMAIN.format("gpu"), ranks=2, gpu="standin", **env), phrase)


def test_a_broken_cupy_is_an_error_and_the_cpu_still_works():
    options = {"ranks": 2, "gpu": "standin", "STANDIN_FAULT": "no-nvrtc"}
    launch.assert_one_message(launch.run("-c", DOMAIN.format("auto"), **options), "NVRTC", "--device cpu")
    assert launch.succeed("-c", DOMAIN.format("cpu"), **options).stdout.count("cpu") == 2


def test_a_start_of_mpi_that_hangs_is_reported_and_then_ended():
    late = "import time; from oceanhalo.comm import launcher; time.sleep(99 * launcher.rank()); "
    limits = {"OCEANHALO_WARN_AFTER": 0.5, "OCEANHALO_END_AFTER": 1}
    result = launch.run("-c", late + DOMAIN.format("cpu"), ranks=2, timeout=60, **limits)
    warning, ending = (line for line in result.stderr.splitlines() if "for MPI to start" in line)
    assert result.returncode != 0
    assert "waited 0.5 s" in warning and "waited 1 s" in ending and "Ending the job" in ending


def test_a_bad_limit_is_one_message():
    result = launch.run("-c", DOMAIN.format("cpu"), ranks=2, OCEANHALO_WARN_AFTER="soon")
    launch.assert_one_message(result, "OCEANHALO_WARN_AFTER must be a number")


@pytest.mark.parametrize(
    ("before", "env", "level"),
    [
        ("", {}, "serialized"),
        ("", {"MPI4PY_RC_INITIALIZE": 1}, "serialized"),
        ("", {"MPI4PY_RC_THREAD_LEVEL": "funneled"}, "funneled"),
        ("", {"MPI4PY_RC_THREADS": 0}, "single"),
        ("mpi4py.rc.thread_level = 'multiple'", {}, "multiple"),
        ("mpi4py.rc.initialize = False; from mpi4py import MPI", {}, "serialized"),
        ("from mpi4py import MPI", {}, "multiple"),
    ],
)
@pytest.mark.slow
def test_mpi_starts_serialized_unless_mpi4py_was_told_otherwise(before, env, level):
    code = f"import oceanhalo, mpi4py\n{before}\n{DOMAIN.format('cpu')}\nfrom mpi4py import MPI\n"
    code += f"assert MPI.Query_thread() == MPI.THREAD_{level.upper()} and MPI.COMM_WORLD.allreduce(1) == 1"
    launch.require_mpi()
    launch.succeed("-c", code, **env)


@pytest.mark.parametrize("setting", [None, False])
def test_mpi_is_finalized_at_the_exit_unless_mpi4py_was_told_not_to(setting):
    code = f"import mpi4py; mpi4py.rc.finalize = {setting}; {DOMAIN.format('cpu')}; print(mpi4py.rc.finalize)"
    launch.require_mpi()
    assert launch.succeed("-c", code).stdout.split()[-1] == str(setting is None)


def test_a_job_runs_at_the_lowest_thread_level_and_the_doctor_says_what_it_costs():
    result = launch.succeed("-m", "oceanhalo", "doctor", ranks=2, MPI4PY_RC_THREAD_LEVEL="single")
    assert "At thread level single, a rank that compiles" in " ".join(result.stdout.split())
