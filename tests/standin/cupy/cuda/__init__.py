"""Streams, events and graphs."""

import itertools
import weakref

from cupy._queue import Task, finish_eventually
from cupy.cuda import nvtx, runtime

__all__ = ["Device", "Event", "Graph", "Stream", "get_current_stream", "get_elapsed_time", "nvtx", "runtime"]

streams = weakref.WeakValueDictionary()
_pointers = itertools.count(16)


class Device:
    def __init__(self, device=None):
        self.id = runtime.getDevice() if device is None else device

    def use(self):
        runtime.setDevice(self.id)


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = 0 if null else next(_pointers)
        self._blocking, self._last, self._captured = not non_blocking, None, None
        streams[self.ptr] = self

    def _add(self, action, *after):
        """The default stream and the blocking ones wait for each other. The others wait for nothing."""
        if self._captured is not None:
            self._captured.append(action)
            return None
        others = [] if not self._blocking else [_null] if self.ptr else list(streams.values())
        implied = [other._last for other in others if other._blocking and other is not self]
        self._last = Task(action, [self._last, *implied, *after])
        return self._last

    def _refuse_in_capture(self, what):
        if self._captured is not None:
            raise runtime.CUDARuntimeError(f"cudaErrorStreamCaptureUnsupported: {what}")

    def __enter__(self):
        _entered.append(self)
        return self.use()

    def __exit__(self, *args):
        _entered.pop()
        _entered[-1].use()

    def use(self):
        """As in CuPy, the exit of a `with` does not come back to this."""
        global _current
        _current = self
        return self

    def record(self, event=None):
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event):
        self._refuse_in_capture("waiting for an event from outside")
        self._add(lambda: None, event._task)  # the event as it is now; one never recorded is complete

    def synchronize(self):
        self._refuse_in_capture("synchronize")
        self._add(lambda: None).finish()

    def begin_capture(self, mode=None):
        if not self.ptr:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self._refuse_in_capture("a capture inside a capture")
        self._captured = []

    def end_capture(self):
        actions, self._captured = self._captured, None
        return Graph(actions)


class Graph:
    """Its launches keep the pointers and scalars that they were captured with."""

    launched = 0

    def __init__(self, actions):
        self._actions = actions

    def launch(self, stream=None):
        Graph.launched += 1
        for action in self._actions:
            (stream or get_current_stream())._add(action)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._task, self._timed, self._polled = None, not disable_timing, None
        self.ptr = next(_pointers)
        runtime._events[self.ptr] = self

    def record(self, stream=None):
        stream = stream or get_current_stream()
        stream._refuse_in_capture("recording an event")
        self._task = stream._add(lambda: None)

    def synchronize(self):
        if self._task is not None:
            self._task.finish()

    @property
    def done(self):
        return runtime.eventQuery(self.ptr) == 0

    def _poll(self):
        if self._task is not None and self._polled is not self._task:
            self._polled = self._task
            finish_eventually(self._task, 0)
        return self._task is None or self._task.done


def get_current_stream(device_id=-1):
    return _current


def get_elapsed_time(start_event, end_event):
    if not all(event._timed and event._task and event._task.done for event in (start_event, end_event)):
        raise runtime.CUDARuntimeError("cudaErrorNotReady, or an event without timing")
    return (end_event._task.end - start_event._task.end) * 1000


_null = Stream(null=True)
_current, _entered = _null, [_null]
