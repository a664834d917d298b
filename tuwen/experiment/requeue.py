"""A SLURM job that is warned of its time limit, by `sbatch --signal=USR1@120`, is requeued."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tuwen.console import note
from tuwen.experiment.stopping import raise_stopped

GRACE_SECONDS = 60  # for a checkpoint. Without one, the job resumes from the one before.


@contextmanager
def requeueing(resumes: bool) -> Iterator[None]:
    """`resumes` is true if running the same command again would resume this run.

    A thread listens, since the main one may be in a long validation, or waiting for other nodes.
    """
    if "SLURM_JOB_ID" not in os.environ:
        yield
        return
    signal.signal(signal.SIGUSR1, raise_stopped)
    if not resumes or any(int(os.environ.get(rank, 0)) for rank in ("SLURM_PROCID", "LOCAL_RANK")):
        yield
        return
    (reader, writer), has_ended = os.pipe(), threading.Event()

    def listen() -> None:
        if any(n[0] == signal.SIGUSR1 for n in iter(lambda: os.read(reader, 1), b"\0")):
            has_ended.wait(GRACE_SECONDS)
            note(f"Requeueing SLURM job {os.environ['SLURM_JOB_ID']}.")
            subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=False)

    os.set_blocking(writer, False)
    before = signal.set_wakeup_fd(writer)
    (listener := threading.Thread(target=listen, daemon=True)).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        has_ended.set()
        os.write(writer, b"\0")
        listener.join()
