"""NCCL's rules, over MPI: no tags, calls to one peer match in order, and a group runs as one on its stream."""

import ctypes
import os
import pickle
import uuid

from mpi4py import MPI

from cupy._queue import finish_eventually
from cupy.cuda import runtime, streams

available = os.environ.get("STANDIN_FAULT") != "no-nccl"
NCCL_FLOAT32, NCCL_FLOAT64 = 7, 8
groups_run = 0
_group = None
_TAG = 30000


class NcclError(RuntimeError):
    pass


def get_unique_id():
    return pickle.dumps((MPI.COMM_WORLD.rank, uuid.uuid4()))


def groupStart():
    global _group
    _group = []


def groupEnd():
    global _group, groups_run
    calls, _group = _group, None
    groups_run += 1
    if calls:
        (pointer,) = {stream for stream, _ in calls}
        finish_eventually(streams[pointer]._add(lambda: _run([start for _, start in calls])), 0.05)


def _run(starts):
    requests = [start() for start in starts]
    for request, expected in requests:
        status = MPI.Status()
        while not request.Test(status):
            os.sched_yield()
        if expected is not None and status.Get_count(MPI.BYTE) != expected:
            raise NcclError("a send and its receive differ in size")


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        world, (root, _) = MPI.COMM_WORLD, pickle.loads(commId)
        own = (rank, world.rank, runtime.getDevice())
        if rank == 0:
            members = sorted([own, *(world.recv(tag=_TAG) for _ in range(ndev - 1))])
            for _, member, _ in members[1:]:
                world.send(members, member, _TAG)
        else:
            world.send(own, root, _TAG)
            members = world.recv(source=root, tag=_TAG)
        if len({gpu for *_, gpu in members}) < ndev and os.environ.get("NCCL_MULTI_RANK_GPU_ENABLE") != "1":
            raise NcclError("NCCL_ERROR_INVALID_USAGE: duplicate GPU")
        self._comm = world.Create_group(world.group.Incl([member for _, member, _ in members]))

    def send(self, sendbuf, count, datatype, peer, stream):
        _call(stream, lambda: (self._comm.Issend([_memory(sendbuf, count, datatype), MPI.BYTE], peer), None))

    def recv(self, recvbuf, count, datatype, peer, stream):
        memory = _memory(recvbuf, count, datatype)
        _call(stream, lambda: (self._comm.Irecv([memory, MPI.BYTE], peer), len(memory)))

    def check_async_error(self):
        """Errors here are raised where the work runs."""


def _memory(pointer, count, datatype):
    return (ctypes.c_char * (count * {NCCL_FLOAT32: 4, NCCL_FLOAT64: 8}[datatype])).from_address(pointer)


def _call(stream, start):
    """Outside a group a call blocks its stream by itself, so two ranks that both send first hang."""
    if _group is not None:
        _group.append((stream, start))
        return
    groupStart()
    _group.append((stream, start))
    groupEnd()
