"""The one thread of a process that uses a GPU, and the sessions and values that it holds there.

ONNX Runtime keeps a CUDA graph with the thread that captured it. It also captures in CUDA's global
mode, in which an allocation or a release on any other thread ruins the capture. WebGPU has one
device for the whole process. So all that is on a GPU is made, used and freed here, a job at a time.
"""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from ddpm_inference.backends.forks import never_free, watch_forks


def _do(job: Callable[[], Any], outcome: Future[Any]) -> None:
    try:
        outcome.set_result(job())
    except BaseException as error:  # the caller must never be left waiting
        outcome.set_exception(error)


def attempted(job: Callable[[], Any]) -> tuple[Any, str]:
    """Its result, or the text of its failure. The error would carry a session off the thread."""
    try:
        return job(), ""
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        return None, str(error).strip() or type(error).__name__


class GpuThread:
    """No executor serves, since the collector may call `free` while an executor's lock is held."""

    def __init__(self) -> None:
        self._reset()
        watch_forks(self)

    def _reset(self) -> None:
        self.held: dict[object, Any] = {}
        """Only jobs may touch them, and a job must let no reference to one escape."""
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def after_fork(self) -> None:
        never_free(self.held)
        self._reset()

    def _serve(self) -> None:
        while True:
            _do(*self._jobs.get())

    def run[Result](self, job: Callable[[], Result]) -> Result:
        """Wait for the job's result. The thread starts with the first one."""
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="ddpm-gpu", daemon=True)
                self._thread.start()
        outcome: Future[Result] = Future()
        self._jobs.put((job, outcome))
        return outcome.result()

    def free(self, key: object) -> None:
        """Drop what is held under `key`, after the waiting jobs. This never blocks."""

        def drop() -> None:
            self.held.pop(key, None)

        self._jobs.put((drop, Future()))

    def free_all(self) -> None:
        """Before Python exits, which would stop the thread in the middle of a job."""
        if self._thread is not None:
            self.run(self.held.clear)


GPU_THREAD = GpuThread()
atexit.register(GPU_THREAD.free_all)
