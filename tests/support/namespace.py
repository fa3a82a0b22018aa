"""A network of its own for a job, with loopback only, whose link a test may take down."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import launch

OVER_TCP = {"MPIR_CVAR_NOLOCAL": 1, "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
"""Makes MPICH use TCP even within a node."""


class Network:
    def __init__(self, holder):
        self._path = f"/proc/{holder.pid}/ns/net"
        self._enter = ["nsenter", f"--net={self._path}"]
        self.set_link("up")

    def set_link(self, state):
        assert os.readlink(self._path) != os.readlink("/proc/self/ns/net")
        subprocess.run([*self._enter, "ip", "link", "set", "lo", state], check=True)

    @contextlib.contextmanager
    def job(self, *arguments, log, **env):
        """Python on two ranks. Whatever is left of it after the block is killed."""
        command = [*self._enter, *launch.launcher_for(2), sys.executable, *map(str, arguments)]
        with open(log, "w") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(command, env=launch.environment(**OVER_TCP, **env), **options)
        try:
            yield process
        finally:
            if process.poll() is None:
                launch.stop(process)


def _why_not():
    if missing := [name for name in ("unshare", "nsenter", "ip") if not shutil.which(name)]:
        return f"{', '.join(missing)} not found"
    if subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        return "it needs root"
    if not launch.is_mpich():
        return "only MPICH is put on TCP"
    return None


@contextlib.contextmanager
def network():
    if reason := _why_not():
        pytest.skip(f"no private network: {reason}")
    # cat holds the namespace until its input is closed, and by its echo says that it is in it.
    with subprocess.Popen(["unshare", "-n", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as holder:
        holder.stdin.write(b"\n")
        assert holder.stdout.readline()
        yield Network(holder)
