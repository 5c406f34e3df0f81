"""The worker process's main loop: take a task, run it, and send back its result."""

import _thread
import contextlib
import os
import queue
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from loopc import HalideError
from loopc._tooling.types import CardLostError
from looplab.trials.channel import receive, send
from looplab.trials.process import Fault, fault_of
from looplab.trials.tasks import WorkerState

_STARTED_ANEW = "The driver cannot go on after that, so the next trial gets a new worker process."


def main() -> None:
    connection = socket.socket(fileno=int(sys.argv[1]))
    with contextlib.suppress(OSError):  # Linux only: short of memory, kill this, not the notebook
        Path("/proc/self/oom_score_adj").write_text("1000")
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    cancelled = running = 0  # numbers of tasks, which count from 1

    def listen() -> None:
        # On a thread of its own, so that even a kernel that never returns ends with the parent.
        nonlocal cancelled
        try:
            while True:
                number, task, arguments = receive(connection)
                if task is None:
                    cancelled = number
                    _thread.interrupt_main(signal.SIGUSR1)
                else:
                    tasks.put((number, task, arguments))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)

    def interrupt(*_: object) -> None:
        if state.interruptible and running == cancelled:
            state.interruptible = False
            state.checkpoint()

    state = WorkerState(
        lambda *message: send(connection, message), lambda: 0 < running == cancelled
    )
    signal.signal(signal.SIGUSR1, interrupt)
    threading.Thread(target=listen, daemon=True).start()
    state.warm_up()
    while True:
        running, task, arguments = tasks.get()
        try:
            send(connection, ("returned", task(state, *arguments)))
        except CardLostError as error:
            send(connection, ("fatal", Fault("crashed", f"{error.failure} {_STARTED_ANEW}")))
        except (HalideError, Fault) as error:
            send(connection, ("raised", error))
        except Exception as error:
            send(connection, ("raised", fault_of(error)))
