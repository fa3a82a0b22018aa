"""A test marked `ranks(n)` runs on n ranks of a real MPI job, on each backend, and takes `job` (see worker.py).

Where there is no MPI, the tests of one rank run in a plain process and the others skip.
`backends(*names, also_real=names)` picks the backends. The last, one or several, are for a real GPU alone.
"""

import gc
import inspect
import os
import re

import pytest
from hypothesis import settings

from oceanhalo import notices
from oceanhalo.devices.choice import chosen_vendor, why_no_gpu
from tests.support import launch, outside
from tests.support.pool import Pool

# pytest's own process starts no MPI, whose variables would confuse the jobs that it launches.
os.environ["OCEANHALO_SERIAL"] = "1"
os.environ["OCEANHALO_CACHE"] = str(launch.BUILD / "kernels")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

TRANSPORTS = ("staged", "cuda-aware", "nccl")
_pools = {}


@pytest.fixture
def nothing_said_yet(monkeypatch):
    """So that a notice that is given once is given again."""
    monkeypatch.setattr(notices, "_said", set())


def pytest_generate_tests(metafunc):
    if "job" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("backends")
    names = marker.args if marker else ("cpu", *TRANSPORTS)
    more = marker.kwargs.get("also_real", ()) if marker else ()
    real = [name for name in (*names, *([more] if isinstance(more, str) else more)) if name != "cpu"]
    if metafunc.definition.get_closest_marker("standin_only"):
        real = []
    marks = {name: [pytest.mark.gpu, *[pytest.mark.nvidia] * (name == "nccl")] for name in real}
    metafunc.parametrize("job", [*names, *(pytest.param(f"real-{name}", marks=marks[name]) for name in real)])


def pytest_collection_modifyitems(config, items):
    if why_no_gpu() and config.getoption("markexpr") in ("gpu", "intel"):
        raise pytest.UsageError(f"The GPU tests cannot run: {why_no_gpu()[0]}.")
    config.hook.pytest_deselected(items=[item for item in items if not _has_its_gpu(item)])
    items[:] = filter(_has_its_gpu, items)


def pytest_itemcollected(item):
    if item.get_closest_marker("intel"):
        item.add_marker("gpu")


def _has_its_gpu(item):
    if not item.get_closest_marker("gpu"):
        return True
    wanted = {vendor for vendor in ("intel", "nvidia") if item.get_closest_marker(vendor)}
    return chosen_vendor() is not None and wanted <= {chosen_vendor()}


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests, which every full collection would otherwise walk through


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if collector.config.getoption("markexpr") != "gpu":
        _refuse_skip_in_ci(report)
    elif absent := re.search(launch.RARE, str(report.longrepr)):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, absent[0])
    return report


def pytest_report_header():
    return None if why_no_gpu() is None else f"Tests on a real GPU are deselected: {why_no_gpu()[0]}."


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    marker = pyfuncitem.get_closest_marker("ranks")
    if marker is None:
        return None
    if marker.args[0] > 1:
        launch.require_mpi()
    parameters = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.function).parameters}
    backend = parameters.pop("job")
    gpu = None if backend == "cpu" else "real" if backend.startswith("real-") else "standin"
    if gpu not in _pools or not _pools[gpu].alive:
        _pools[gpu] = Pool(gpu)
    module = ".".join(pyfuncitem.path.relative_to(launch.ROOT).with_suffix("").parts)
    _pools[gpu].run(marker.args[0], backend, module, pyfuncitem.originalname, parameters)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu"):
        _refuse_skip_in_ci(report)
    return report


def _refuse_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") and outside.ABSENT not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"Only a GPU or the outside data may be lacking in CI: {report.longrepr}"


def pytest_sessionfinish():
    for pool in _pools.values():
        if pool.alive:
            pool.close()
