"""Running a job in a subprocess, so that its crash cannot end the sweep.

Lightning starts the other processes of a distributed run by repeating this one's command line.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from tuwen.errors import UserError, exit_on_user_error
from tuwen.experiment.stopping import Stopped, end_with_parent, stopping_on_sigterm
from tuwen.memory import reuse_freed_memory
from tuwen.own_code import put_working_folder_last
from tuwen.storage.files import Json, read_text, write_text
from tuwen.storage.settings import flatten

CONFIG, FAILURE = "config.yaml", "failure.txt"


def run_here(config: DictConfig) -> Json | None:
    from tuwen.experiment.train import train  # here, so that a typo is answered before torch loads

    if int(os.environ.get("LOCAL_RANK", 0)):
        end_with_parent()
    with redirect_stdout(sys.stderr):
        return train(config)


def run_apart(config: DictConfig) -> str | None:
    """Returns why it failed, if it did. Its notes go to our standard error."""
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONSAFEPATH": "1"}
    with tempfile.TemporaryDirectory() as scratch, stopping_on_sigterm():
        OmegaConf.save(_without_hydra(config), Path(scratch, CONFIG))
        process = subprocess.Popen([sys.executable, "-m", __name__, scratch], env=os.environ | path)
        try:
            status = process.wait()
        finally:  # when we are stopped, it is given the time to save a checkpoint
            process.terminate()
            process.wait()
        if status and (failure := Path(scratch, FAILURE)).exists():
            return read_text(failure)
    if status < 0:
        return f"Its process ended with the signal {signal.strsignal(-status)!r}.\n"
    return f"Its process ended with status {status}.\n" if status else None


def _without_hydra(config: DictConfig) -> DictConfig:
    """Resolves Hydra's own interpolations, such as ${now:...}, and keeps those like ${monitor}."""
    config = config.copy()
    for name, value in flatten(OmegaConf.to_container(config)):
        if re.search(r"\$\{(?!oc\.)[\w.]+:", str(value)):
            filled = OmegaConf.select(config, name)
            if OmegaConf.is_list(filled):
                filled = OmegaConf.to_container(filled, resolve=True)
            OmegaConf.update(config, name, filled)
    return config


@contextmanager
def _recording_failure(file: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Stopped(signal.SIGINT) from None
    except Exception as error:
        is_explained = isinstance(error, UserError | OSError)
        write_text(file, f"{error}\n" if is_explained else traceback.format_exc())
        raise


if __name__ == "__main__":
    end_with_parent()
    put_working_folder_last()  # a launcher's `python -m` may have put it first
    reuse_freed_memory()
    with exit_on_user_error(), _recording_failure(Path(sys.argv[1], FAILURE)):
        run_here(DictConfig(OmegaConf.load(Path(sys.argv[1], CONFIG))))
