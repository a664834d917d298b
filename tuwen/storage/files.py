"""Reading users' text files, and writing ours so that no kill or full disk leaves half of one."""

import codecs
import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tuwen.errors import UserError, require

Json = dict[str, Any]  # a parsed JSON object

PARTIAL = ".partial-"  # starts the name of what a killed write leaves
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
ENCODING_REMEDY = (
    "Save it as UTF-8, or name its encoding with the `encoding` setting (data.encoding=gb18030 "
    "for GBK, big5 for traditional Chinese, utf-16 for Excel's Unicode text, cp1252 for Western "
    "Windows; --encoding in `tuwen draw`, and that or --candidate-encoding in `tuwen score`)."
)

# Whoever types one of these expects a file. Any other dot, as in lr0.01, may be part of a name.
FILE_SUFFIX = re.compile(
    r"\.(png|jpe?g|gif|webp|bmp|tiff?|avif|heic|svg|eps|pdf|mp4|html?|md|tex|txt|[ct]sv|jsonl?"
    r"|ya?ml|docx?|xlsx?|pptx?|parquet|np[yz]|zip|tar|t?gz|7z|pth?|ckpt|pkl|bin|h5|onnx|gguf"
    r"|safetensors)",
    re.IGNORECASE,
)


def read_text(path: Path, encoding: str = "utf-8") -> str:
    try:
        text = path.read_text(encoding=codecs.lookup(str(encoding)).name)
    except LookupError:
        raise UserError(f"The encoding {encoding!r} is unknown. Try utf-8 or gb18030.") from None
    except UnicodeError:
        raise UserError(f"{path} is not {encoding} text. {ENCODING_REMEDY}") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise UserError(f"{path} is not {encoding} text. {ENCODING_REMEDY}")
    return text.removeprefix("\ufeff")


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[str, str]]:
    """Each non-empty line, stripped, with its file and line number for error messages."""
    for number, line in enumerate(read_text(path, encoding).split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def parse_json(text: str, place: object) -> Any:
    def without_repeats(pairs: list[tuple[str, object]]) -> Json:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):  # json would silently keep the last
            raise UserError(
                f"{place}: {len(pairs) - len(mapping)} repeated keys in one object. Give each once."
            )
        return mapping

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise UserError(f"{place} is not valid JSON: {error}.") from None
    except RecursionError:
        raise UserError(f"{place} is nested too deeply to be data that tuwen reads.") from None


def read_json(path: Path, encoding: str = "utf-8") -> Any:
    return parse_json(read_text(path, encoding), path)


def require_new(path: Path, option: str) -> None:
    require(not os.path.lexists(path), f"{path} exists already. Name another file with {option}.")
    _require_writable(path.parent, option)


def require_suffix(path: Path, option: str, suffixes: Collection[str]) -> str:
    """Returns the suffix in lower case. With "" among `suffixes`, a name may have none."""
    require(
        path.suffix.lower() in suffixes,
        f"{option} cannot write {path.name}: the suffix names the format. Choose from: "
        f"{', '.join(filter(None, suffixes))}.",
    )
    return path.suffix.lower()


def require_folder(path: Path, option: str, contents: str) -> None:
    """For an option that names a folder to write into, which need not exist yet."""
    require(
        path.is_dir() or not FILE_SUFFIX.fullmatch(path.suffix),
        f"{option} names a folder for {contents}, and cannot write a {path.suffix} file. Give a "
        f"folder's name, such as {path.with_suffix('') if path.suffix else path}.",
    )
    _require_writable(path, option)


def _require_writable(folder: Path, option: str) -> None:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    require(nearest.is_dir(), f"{nearest} is not a folder. Name another place with {option}.")
    require(
        os.access(nearest, os.W_OK | os.X_OK),
        f"{nearest} is read-only. Name another place with {option}.",
    )


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Adds the path to a disk-full error, which otherwise names no file."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_FULL and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """Yields a hidden temporary path on the file system of `target`, and removes it afterwards."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f"{PARTIAL}{target.name[:32]}", dir=target.parent))
    try:
        with writing_to(target):
            yield scratch / target.name
    finally:
        shutil.rmtree(scratch)


def publish_new(staged: Path, target: Path) -> bool:
    """Atomically names a staged file `target`. Returns False if that name is taken."""
    try:
        os.link(staged, target)
    except FileExistsError:
        return False
    except OSError:  # FAT and some network drives have no links, so the name is reserved first
        try:
            target.touch(exist_ok=False)
        except FileExistsError:
            return False
        try:
            os.replace(staged, target)
        except OSError:
            target.unlink()
            raise
    return True


@contextmanager
def atomically(target: Path, replace: bool = True) -> Iterator[Path]:
    """Yield a path to fill with a file or a folder, which then becomes `target`.

    Without `replace` it must be a file, and one that another program wrote meanwhile is kept.
    """
    with staging(target) as partial:
        yield partial
        if replace:
            os.replace(partial, target)
        elif not publish_new(partial, target):
            raise UserError(f"Another program has written {target} meanwhile. Name another file.")


def write_text(path: Path, text: str, replace: bool = True) -> None:
    with atomically(path, replace) as partial:
        # A file name that is not UTF-8 becomes an escape, which JSON reads back as it was.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_json(path: Path, value: object) -> None:
    write_text(path, json_text(value))


def write_json_lines(path: Path, values: Iterable[object], replace: bool = True) -> None:
    write_text(path, "".join(f"{json_line(value)}\n" for value in values), replace)


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) + "\n"


def json_line(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. A negative number is none."""
    is_formula = re.match(r"\s*[=+@-]", text) and not re.fullmatch(r"-[\d.]+(e[-+]?\d+)?", text)
    return f"'{text}" if is_formula else text
