import contextlib
import shutil
import tempfile
from pathlib import Path


@contextlib.contextmanager
def shared_folder(job):
    folder = Path(job.comm.bcast(tempfile.mkdtemp() if job.rank == 0 else None))
    yield folder
    job.comm.Barrier()
    if job.rank == 0:
        shutil.rmtree(folder)
