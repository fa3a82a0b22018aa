"""NCCL's rules: no tags, calls to one peer match in order, a group runs as one on its stream, and the first group
with a peer blocks the host until that peer has come.

Like NCCL it has a network of its own and leaves MPI alone: a message is a file, which its receiver deletes.
"""

import collections
import ctypes
import os
import time
import typing
import uuid
from pathlib import Path

from cupy._queue import finish_eventually
from cupy.cuda import runtime, streams

available = os.environ.get("STANDIN_FAULT") != "no-nccl"
NCCL_FLOAT32, NCCL_FLOAT64 = 7, 8
groups_run = 0
link_is_down = False
"""A test sets this, and nothing reaches the rank any more."""
_group = None


class NcclError(RuntimeError):
    pass


class _Message(typing.NamedTuple):
    path: Path
    memory: ctypes.Array
    outgoing: bool


def get_unique_id():
    return uuid.uuid4().bytes


def groupStart():
    global _group
    _group = []


def groupEnd():
    global _group, groups_run
    calls, _group = _group, None
    groups_run += 1
    if calls:
        (pointer,) = {stream for stream, _, _ in calls}
        _carry([message._replace(memory=_bytes(0)) for _, message, is_first in calls if is_first])
        finish_eventually(streams[pointer]._add(lambda: _carry([message for _, message, _ in calls], ".data")), 0.05)


def _carry(messages, suffix=".hello"):
    """A send is done only when it has been received."""
    pending = [message._replace(path=message.path.with_suffix(suffix)) for message in messages]
    for path, memory, outgoing in pending:
        if outgoing:
            path.with_suffix(".draft").write_bytes(memory)
            path.with_suffix(".draft").rename(path)
    while pending := [message for message in pending if not _is_done(*message)]:
        time.sleep(0.0002)


def _is_done(path, memory, outgoing):
    if outgoing:
        return not path.exists()
    if link_is_down or not path.exists():
        return False
    content = path.read_bytes()
    path.unlink()
    if len(content) != len(memory):
        raise NcclError("a send and its receive differ in size")
    memory[:] = content
    return True


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        self._name, self._rank, self._counts = commId.hex(), rank, collections.Counter()
        gpus = [_bytes(1) for _ in range(ndev)]
        gpus[rank][0] = runtime.getDevice()
        pairs = [(peer, outgoing) for peer in range(ndev) if peer != rank for outgoing in (True, False)]
        _carry([self._message(peer, gpus[rank if outgoing else peer], outgoing) for peer, outgoing in pairs], ".gpu")
        self._counts.clear()
        if len(set(map(bytes, gpus))) < ndev and os.environ.get("NCCL_MULTI_RANK_GPU_ENABLE") != "1":
            raise NcclError("NCCL_ERROR_INVALID_USAGE: duplicate GPU")

    def send(self, sendbuf, count, datatype, peer, stream):
        self._call(stream, peer, _memory(sendbuf, count, datatype), outgoing=True)

    def recv(self, recvbuf, count, datatype, peer, stream):
        self._call(stream, peer, _memory(recvbuf, count, datatype), outgoing=False)

    def check_async_error(self):
        """Errors here are raised where the work runs."""

    def _message(self, peer, memory, outgoing):
        source, target = (self._rank, peer) if outgoing else (peer, self._rank)
        self._counts[peer, outgoing] += 1
        name = f"nccl-{self._name}-{source}-{target}-{self._counts[peer, outgoing]}"
        return _Message(Path(os.environ["STANDIN_BUILD"], name), memory, outgoing)

    def _call(self, stream, peer, memory, outgoing):
        """Outside a group a call blocks its stream by itself, so two ranks that both send first hang."""
        alone = _group is None
        if alone:
            groupStart()
        _group.append((stream, self._message(peer, memory, outgoing), self._counts[peer, outgoing] == 1))
        if alone:
            groupEnd()


def _bytes(count):
    return (ctypes.c_char * count)()


def _memory(pointer, count, datatype):
    return (ctypes.c_char * (count * {NCCL_FLOAT32: 4, NCCL_FLOAT64: 8}[datatype])).from_address(pointer)
