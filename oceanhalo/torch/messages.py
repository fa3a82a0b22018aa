"""Parts of tensors, carried between ranks by a domain's transport."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from oceanhalo.comm.transports import Channel, Route, carry
from oceanhalo.devices.device import Accelerator, Array
from oceanhalo.domain.context import Context
from oceanhalo.errors import InputError
from oceanhalo.grid.box import round_up

Views = Mapping[int, Sequence[torch.Tensor]]
"""For each other rank, the parts of a tensor that its message holds."""

_WORD = np.dtype(np.int64)
"""Buffers hold plain words, since NumPy and the transports know no bfloat16."""
_ALIGNMENT = 16
"""Each message begins at a multiple of this many bytes, the size of the widest dtype."""
_MOST_CHANNELS = 128


class _Link(NamedTuple):
    send: Array
    receive: Array
    routes: list[Route]
    channel: Channel


class Messenger:
    """Keeps a channel and its buffers for each pattern of messages. The buffers are on the domain's device.

    PyTorch and CuPy each have their own current stream. So the host waits for one before the other touches a buffer,
    and the buffers are idle between calls. That holds on any stream, and in autograd's own thread.

    Only CUDA's memory is shared with PyTorch. On any other GPU the messages are packed on the host, since PyTorch takes
    dpnp's memory only in its builds for Intel's GPUs.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._links: dict[object, _Link] = {}
        self._through_host = isinstance(context.device, Accelerator) and context.device.memory_api != "cuda"

    def deliver(self, outgoing: Views, targets: Views, like: torch.Tensor, *, add: bool, what: str) -> None:
        """Send one message to each rank. Copy or add those that arrive to their targets, in the order of the ranks."""
        peers = sorted({*outgoing, *targets})
        if not peers:
            return
        sent, received = (tuple(_words(views.get(peer, ())) for peer in peers) for views in (outgoing, targets))
        link = self._link(tuple(peers), sent, received, what)
        device = self._context.device
        send = np.empty(link.send.size, _WORD) if self._through_host else link.send
        outbox = _shared(send, like)
        for route in link.routes:
            for view, packed in _beside(outgoing.get(route.peer, ()), outbox, route.send):
                packed.copy_(view)
        _wait_for_torch(outbox)
        if self._through_host:
            device.write(link.send, send)
        device.follow_stream()
        self._context.timed("wait", carry, link.channel)
        device.synchronize()
        inbox = _shared(device.read(link.receive) if self._through_host else link.receive, like)
        arrived = inbox.to(like.device)
        for route in link.routes:
            for view, packed in _beside(targets.get(route.peer, ()), arrived, route.receive):
                put(view, packed, add=add)
        _wait_for_torch(inbox)

    def _link(self, peers: Sequence[int], sent: Sequence[int], received: Sequence[int], what: str) -> _Link:
        key, context = (peers, sent, received, what), self._context
        link = self._links.pop(key, None)
        if link is None:
            least = _ALIGNMENT // _WORD.itemsize  # PyTorch cannot view an empty buffer as another dtype
            send, receive = (context.device.empty(max(least, sum(words)), _WORD) for words in (sent, received))
            routes = list(map(Route, peers, _parts(sent), _parts(received)))
            link = _Link(send, receive, routes, context.transport.channel(send, receive, routes, what))
            context.device.synchronize()  # earlier work may still be using the memory
        self._links[key] = link
        if len(self._links) > _MOST_CHANNELS:
            del self._links[next(iter(self._links))]  # the one that has been unused for longest
        return link


def put(target: torch.Tensor, source: torch.Tensor, *, add: bool) -> None:
    if add:
        target.add_(source)
    else:
        target.copy_(source)


def _words(views: Sequence[torch.Tensor]) -> int:
    return round_up(sum(view.nbytes for view in views), _ALIGNMENT) // _WORD.itemsize


def _parts(counts: Sequence[int]) -> Iterator[slice]:
    return itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(counts)]))


def _shared(buffer: Array, like: torch.Tensor) -> torch.Tensor:
    """The buffer's own memory as a tensor. It is not kept: one made in inference mode could not be written later."""
    tensor = from_dlpack(buffer)
    if tensor.is_cuda and like.is_cuda and tensor.device != like.device:
        raise InputError(f"The tile is on {like.device}, but the domain is on {tensor.device}. Move the tile there.")
    return tensor.view(like.dtype)


def _beside(
    views: Sequence[torch.Tensor], buffer: torch.Tensor, words: slice
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Each view, and its place in the message that these words of the buffer hold."""
    at = words.start * _WORD.itemsize // buffer.itemsize
    for view in views:
        yield view, buffer[at : at + view.numel()].view(view.shape)
        at += view.numel()


def _wait_for_torch(buffer: torch.Tensor) -> None:
    if buffer.is_cuda:
        torch.cuda.current_stream(buffer.device).synchronize()
