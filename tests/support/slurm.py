"""A real Slurm on this machine: two nodes of four pretend GPUs, in a network namespace that has only loopback."""

import contextlib
import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests.support import launch

_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "unshare", "nsenter", "ip")
_CONF = """\
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
SlurmdUser=root
AuthType=auth/munge
AuthInfo=socket={d}/run/munge.sock
StateSaveLocation={d}/state
SlurmdSpoolDir={d}/spool/%n
SlurmctldPidFile={d}/run/ctld.pid
SlurmdPidFile={d}/run/%n.pid
TmpFS={d}/tmp/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
GresTypes=gpu
NodeName=n[1-2] NodeHostname={host} NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=16 RealMemory=8000 Gres=gpu:4
PartitionName=gpu Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def wait_until(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


class Cluster:
    def __init__(self, folder):
        self.folder, self._daemons, self._namespace = folder, [], None
        self._env = {"SLURM_CONF": folder / "slurm.conf", "PATH": launch.PATH}

    def start(self):
        d = self.folder
        for name in ("state", "spool/n1", "spool/n2", "tmp/n1", "tmp/n2", "run", "dev"):
            (d / name).mkdir(parents=True)
        for number in range(4):
            os.mknod(d / f"dev/gpu{number}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        (d / "slurm.conf").write_text(_CONF.format(d=d, host=socket.gethostname().partition(".")[0]))
        (d / "gres.conf").write_text(f"NodeName=n[1-2] Name=gpu File={d}/dev/gpu[0-3]\n")
        subprocess.run(["mungekey", "-c", "-k", d / "munge.key"], check=True)
        # MPICH names its shared memory after the job's number, which starts at 1 in every cluster. What another
        # cluster has in /dev/shm, or a killed one left there, would hang MPI_Init.
        private = "mount -t tmpfs tmpfs /dev/shm && ip link set lo up && ip address add 127.0.0.2/8 dev lo"
        files = [f"--{kind}-file={d}/run/munge.{kind}" for kind in ("pid", "seed")]
        munged = ["munged", "-F", "-f", f"--key-file={d}/munge.key", f"--socket={d}/run/munge.sock", *files]
        self._daemon("unshare", "-nm", "sh", "-c", f'{private} && exec "$@"', "sh", *munged)
        wait_until((d / "run/munge.sock").exists, "munged", 20)
        self._namespace = os.readlink(f"/proc/{self._daemons[0].pid}/ns/net")
        assert self._namespace != os.readlink("/proc/self/ns/net")
        self._enter = ["nsenter", f"--net=/proc/{self._daemons[0].pid}/ns/net"]
        for command in ("slurmctld -D -c", "slurmd -D -N n1", "slurmd -D -N n2"):
            self._daemon(*self._enter, f"--mount=/proc/{self._daemons[0].pid}/ns/mnt", *command.split())
        wait_until(lambda: self.run("sinfo", "-h", "-o", "%D %t").stdout.strip() == "2 idle", "the nodes", 60)

    def _daemon(self, *command):
        with open(self.folder / "daemons.log", "a") as log:
            env = launch.environment(**self._env)
            self._daemons.append(subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def run(self, *command, cwd=None, gpu=None, **env):
        return subprocess.run(
            [*self._enter, *map(str, command)],
            env=launch.environment(gpu, **self._env | env),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )

    def succeed(self, *command, **options):
        result = self.run(*command, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def job(self, job, field):
        """One of the fields of squeue --Format."""
        return self.succeed("squeue", "-h", "-t", "all", "-j", job, "-O", f"{field}:4096")

    def log(self):
        return (self.folder / "daemons.log").read_text()[-4000:]

    def drain(self):
        wait_until(lambda: not self.succeed("squeue", "-h"), "the queue to empty")

    def stop(self):
        """Job steps leave their parents, but whatever is in the namespace was started from here."""
        inside = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                inside += [process] * (os.readlink(f"/proc/{process.pid}/ns/net") == self._namespace)
        for process in inside:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for daemon in self._daemons:
            launch.stop(daemon)


def _why_not():
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        return f"{', '.join(missing)} not found; .ci/run installs them"
    if os.geteuid() or subprocess.run(["unshare", "-nm", "true"], capture_output=True).returncode:
        return "it needs root, and namespaces for the network and mounts"
    if not launch.is_mpich():
        return "its srun starts only MPICH"
    return None


@contextlib.contextmanager
def cluster():
    if reason := _why_not():
        pytest.skip(f"no private Slurm: {reason}")
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:  # short, for the sockets in it
        made = Cluster(Path(folder))
        try:
            made.start()
            yield made
        except AssertionError as error:
            error.add_note(made.log())
            raise
        finally:
            made.stop()
