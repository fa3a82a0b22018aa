"""What this process may use of the machine, within the limits of its control groups."""

import contextlib
import math
import os
import platform
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def cores() -> frozenset[int]:
    """The logical cores that this process may run on."""
    return frozenset(os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1))


def core_quota() -> float:
    """A container's limit on CPU time, in cores."""
    pairs = [_words(group / "cpu.max") for group in _groups("")]
    pairs += [_words(g / "cpu.cfs_quota_us") + _words(g / "cpu.cfs_period_us") for g in _groups("cpu")]
    return min((int(p[0]) / int(p[1]) for p in pairs if len(p) == 2 and p[0].isdigit()), default=math.inf)


def free_bytes() -> int:
    free = [int(psutil.virtual_memory().available)]
    for controller, limit_file, key in (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")):
        for group in _groups(controller):
            limit, stat = _words(group / limit_file), _words(group / "memory.stat")
            if limit and limit[0].isdigit() and key in stat:
                free.append(int(limit[0]) - int(stat[stat.index(key) + 1]))
    return max(0, min(free))


def peak_bytes() -> int:
    status = _words(Path("/proc/self/status"))
    if "VmHWM:" in status:  # getrusage would count the parent's peak from before exec
        return int(status[status.index("VmHWM:") + 1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def processor_name() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def cache_bytes(level: int, default: int) -> int:
    for index in Path(f"/sys/devices/system/cpu/cpu{min(cores())}/cache").glob("index*"):
        size = "".join(_words(index / "size"))
        if _words(index / "level") == [str(level)] and size.endswith("K") and int(size[:-1]):
            return int(size[:-1]) * 1024
    return default


def thread_cache_bytes() -> int:
    """The cache that one thread can count on: level 2, or a part of level 3, which other cores share."""
    return max(cache_bytes(2, default=2**20), min(cache_bytes(3, default=0) // 8, 2**22))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it. Version 2 has the controller ""."""
    for line in _words(Path("/proc/self/cgroup")):
        parts = line.split(":", 2)
        if len(parts) == 3 and controller in parts[1].split(","):
            inside = Path(parts[2].lstrip("/"))
            yield from (_CGROUPS / controller / each for each in (inside, *inside.parents))
