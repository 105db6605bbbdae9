"""A process that imports the slow libraries once, and forks a copy of itself for each command.

Usage: server.py SOCKET_DESCRIPTOR MODULE... It computes nothing, since a thread pool that has run
does not survive a fork, and it imports none of our own code, which each command loads as it would.
"""

import gc
import importlib
import json
import os
import resource
import runpy
import signal
import socket
import sys
import tempfile

LONGEST_MESSAGE = 2**20


def heed_signals():
    """A shell's background jobs inherit an ignored SIGINT, and nohup's an ignored SIGHUP."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def prepare_child(file_bytes, memory_bytes):
    """What every command's process does before it starts, whether it is forked or fresh."""
    heed_signals()
    for kind, limit in ((resource.RLIMIT_FSIZE, file_bytes), (resource.RLIMIT_DATA, memory_bytes)):
        if limit:
            resource.setrlimit(kind, (limit, limit))


def serve(channel):
    """Return only in a command's process, with its request and its three standard streams."""
    while True:
        message, streams, *_ = socket.recv_fds(channel, LONGEST_MESSAGE, 3)
        if not message:  # the tests have ended
            os._exit(0)
        reading, writing = os.pipe()
        # Fork twice and let the middle process end, so that the tests adopt the command.
        if not (middle := os.fork()):
            if command := os.fork():
                os.write(writing, str(command).encode())
                os._exit(0)
            channel.close()
            os.close(reading)
            os.close(writing)
            return json.loads(message), streams
        for each in (*streams, writing):
            os.close(each)
        os.waitpid(middle, 0)
        with os.fdopen(reading, "rb") as answer:
            channel.send(answer.read())


def become(request, streams):
    """Take on the state that a fresh process would have started with."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv, sys.path[0] = request["words"], os.path.dirname(request["words"][0])  # noqa: PTH120
    tempfile.tempdir = None
    # Or a command that forgot to seed itself would seem reproducible.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    prepare_child(request["file_bytes"], None)


if __name__ == "__main__":
    # No forked command compiles for a GPU, and a frozen Triton reports leaks as Python exits.
    sys.modules["triton"] = None
    for name in sys.argv[2:]:
        importlib.import_module(name)
    gc.freeze()  # or each copy would walk all that was imported as it exits
    become(*serve(socket.socket(fileno=int(sys.argv[1]))))
    runpy.run_path(sys.argv[0], run_name="__main__")
