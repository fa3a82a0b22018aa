"""Work that runs as late as CUDA's rules allow, and in the least convenient order that they allow."""

import threading
import time

_running = threading.RLock()


class Task:
    """It runs only when the host waits for it, or for something that must follow it."""

    def __init__(self, action, after):
        self.action, self.after = action, [task for task in after if task is not None]
        self.end = time.perf_counter()
        self.done = False

    def finish(self):
        with _running:
            stack = [self]
            while stack:
                # Other streams go first, so that they cannot rely on this one having got ahead.
                waiting = next((task for task in reversed(stack[-1].after) if not task.done), None)
                if waiting is None:
                    stack.pop()._run()
                else:
                    stack.append(waiting)

    def _run(self):
        if self.done:
            return
        began = time.perf_counter()
        self.action()
        # The time on a device whose streams run side by side.
        self.end = max([self.end, *(task.end for task in self.after)]) + time.perf_counter() - began
        self.action, self.after, self.done = None, [], True


_eventually = []


def finish_eventually(task, delay):
    """For work that another process waits for, or that the host polls: a real GPU would get to it unasked."""
    _eventually.append((time.monotonic() + delay, task))
    if not _background.is_alive():
        _background.start()


def _run_overdue():
    while True:
        time.sleep(0.002)
        for entry in list(_eventually):
            if entry[1].done or time.monotonic() > entry[0]:
                entry[1].finish()
                _eventually.remove(entry)


_background = threading.Thread(target=_run_overdue, daemon=True)
