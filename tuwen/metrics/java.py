"""pycocoevalcap's two Java programs. A failure loses one score, and leaves no process behind."""

import inspect
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from types import ModuleType

from pycocoevalcap.meteor import meteor as coco_meteor
from pycocoevalcap.tokenizer import ptbtokenizer

from tuwen.errors import first_line

HOW_TO_GET_JAVA = (
    "install it with `apt install default-jre-headless`, `brew install openjdk` or "
    "`conda install -c conda-forge openjdk`"
)
TIMEOUT_SECONDS, SECONDS_PER_CAPTION = 120.0, 0.05
_PORTABLE = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]

Texts = Mapping[str, list[str]]


class JavaError(Exception):
    pass


def ptb_tokenize(texts: Sequence[str]) -> list[str]:
    jar = ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR
    program = ["-cp", jar, "edu.stanford.nlp.process.PTBTokenizer"]
    # Any kind of line break inside a caption would give each later photo the wrong one.
    text = "".join(" ".join(text.split()) + "\n" for text in texts)
    with _java([*program, "-preserveLines", "-lowerCase"], ptbtokenizer, len(texts)) as process:
        lines = process.communicate(text.encode(errors="replace"))[0].decode().split("\n")[:-1]
        if process.returncode or len(lines) != len(texts):
            raise ValueError(f"it answered {len(lines)} of {len(texts)} lines")
    sentences = (line.rstrip().split(" ") for line in lines)
    return [" ".join(t for t in each if t not in ptbtokenizer.PUNCTUATIONS) for each in sentences]


class _Meteor(coco_meteor.Meteor):
    """pycocoevalcap's METEOR client, on a process that the caller starts and ends."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.meteor_p, self.lock = process, threading.Lock()

    def __del__(self) -> None:
        """The inherited one waits for ever on a lock that an error leaves held."""


def meteor_scores(
    references: Texts, candidates: Texts, as_for_vist: bool = False
) -> tuple[float, list[float]]:
    """The corpus score, and each photo's."""
    task = ["-t", "hter"] if as_for_vist else ["-l", "en", "-norm"]
    program = ["-Xmx2G", "-jar", coco_meteor.METEOR_JAR, "-", "-", "-stdio", *task]
    # By itself METEOR finds this through a URL, which fails if the path has a space or Chinese.
    program += ["-a", "data/paraphrase-en.gz"]
    # ||| separates the fields of METEOR's input; pycocoevalcap removes it only from candidates.
    safe = {key: [text.replace("|||", "") for text in texts] for key, texts in references.items()}
    with _java(program, coco_meteor, sum(map(len, references.values()))) as process:
        return _Meteor(process).compute_score(safe, candidates)


@contextmanager
def _java(
    arguments: list[str], module: ModuleType, captions: int
) -> Iterator[subprocess.Popen[bytes]]:
    """Start Java in the folder of `module`, which holds the jar. A watchdog kills it on a hang."""
    if not (java := shutil.which("java")):
        raise JavaError(f"Java was not found; {HOW_TO_GET_JAVA}")
    pipe, seconds = subprocess.PIPE, TIMEOUT_SECONDS + SECONDS_PER_CAPTION * captions
    stderr = TemporaryFile()  # noqa: SIM115 (a pipe would fill, and stop it)
    try:
        process = subprocess.Popen(
            [os.path.abspath(java), *_PORTABLE, *arguments],
            stdin=pipe,
            stdout=pipe,
            stderr=stderr,
            cwd=Path(inspect.getfile(module)).parent,
            process_group=0,
        )
    except OSError as error:
        raise JavaError(f"Java did not start: {error}") from None

    timed_out = threading.Event()

    def time_out() -> None:
        timed_out.set()
        _kill(process)

    watchdog = threading.Timer(seconds, time_out)
    watchdog.start()
    try:
        yield process
    except (OSError, ValueError) as error:
        fault = f"no answer in {seconds:.0f} s" if timed_out.is_set() else first_line(error)
        stderr.seek(0)
        if said := stderr.read(300).decode(errors="replace").strip().partition("\n")[0]:
            fault += f"; it said: {said}"
        raise JavaError(f"Java failed ({fault}); check that `java -version` runs") from None
    finally:
        watchdog.cancel()
        stderr.close()
        _kill(process)
        with suppress(OSError, ValueError):
            process.communicate()


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Its children too: `java` is often a wrapper script, and they would keep the pipes open."""
    if process.poll() is None:
        with suppress(OSError, AttributeError):  # Windows has no process groups
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
