"""What `tuwen caption --out` has done so far, so that the same command resumes after a break."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tuwen.captioning.outputs import Line, write_captions
from tuwen.console import note
from tuwen.data.photo_files import location
from tuwen.errors import require
from tuwen.storage.files import require_new, writing_to
from tuwen.storage.locks import locked_output
from tuwen.storage.stages import file_fingerprint

FORMAT_VERSION = 1


@contextmanager
def journal_of(
    out: Path, photos: Sequence[Path], fingerprint: str, overwrite: bool
) -> Iterator["Journal"]:
    """`fingerprint` is of all that decides a caption. However the work ends, `out` is written."""
    with locked_output(out):
        journal, is_broken = Journal(out, photos, fingerprint, overwrite), True
        try:
            yield journal
            is_broken = False
        finally:
            journal.close(is_broken)


class Journal:
    """JSON lines beside `out`: the fingerprint, then each caption as it is made.

    A line with `wrote` marks an `out` as this journal's own, which it may therefore replace.
    """

    def __init__(
        self, out: Path, photos: Sequence[Path], fingerprint: str, overwrite: bool
    ) -> None:
        self.out, self.photos = out, {location(photo): photo for photo in photos}
        self.file = out.with_name(f".{out.name}.unfinished")
        header = {"format_version": FORMAT_VERSION, "command": fingerprint}
        entries = _read(self.file)
        made, is_same = [entry for entry in entries if "line" in entry], entries[:1] == [header]
        require(
            is_same or overwrite or not made,
            f"{out} is unfinished, from another model or other settings. Repeat that command, "
            "name another file with --out, or add --overwrite.",
        )
        made = [e for e in made if is_same and e["photo"] == _stamp(e["location"])]
        has_others = any(entry["location"] not in self.photos for entry in made)
        is_resumed = is_same and not (overwrite and has_others)
        entries, made = (entries, made) if is_resumed else ([], [])
        self.done = {entry["location"]: entry["line"] for entry in made}
        self.is_own = not out.exists() or {"wrote": file_fingerprint(out)} in entries
        if not (self.is_own or overwrite):
            require_new(out, "--out, or add --overwrite")
        if is_resumed:
            note(f"Resuming {out}, which has {len(self.done):,} captions.")
        else:
            self.file.unlink(missing_ok=True)
            self._append(header)

    def line_of(self, photo: Path) -> Line | None:
        """Its caption so far, under this spelling of its path."""
        line = self.done.get(location(photo))
        return line and line | {"image": str(photo)}

    def add(self, line: Line) -> None:
        self.done[place := location(Path(line["image"]))] = line
        self._append({"line": line, "location": place, "photo": _stamp(place)})

    def close(self, is_broken: bool) -> None:
        """After a break, a file of the user's is not replaced by a part of the new one."""
        earlier = {place: line for place, line in self.done.items() if place not in self.photos}
        photos = [_spelling(line["image"], place) for place, line in earlier.items()]
        photos += self.photos.values()
        lines = [*filter(None, map(self.line_of, photos))]
        if lines and (self.is_own or not is_broken):
            write_captions(self.out, lines)
            self._append({"wrote": file_fingerprint(self.out)})
            note(f"Wrote the captions of {len(lines):,} of {len(photos):,} photos to {self.out}.")
        if not lines or (len(lines) == len(photos) and not is_broken):
            self.file.unlink()
        else:
            note("The same command captions the rest.")

    def _append(self, entry: Line) -> None:
        with writing_to(self.file), self.file.open("a", encoding="ascii") as lines:
            # The line break comes first, so that a line which a kill cut short spoils no other.
            lines.write(f"\n{json.dumps(entry)}")


def _spelling(typed: str, place: str) -> Path:
    """As it was typed, unless that was in another working folder."""
    return Path(typed if location(Path(typed)) == place else place)


def _stamp(photo: str) -> list[int] | None:
    """A photo that was replaced since is captioned again, and a deleted one loses its row."""
    with suppress(OSError):
        status = Path(photo).stat()
        return [status.st_size, status.st_mtime_ns]
    return None


def _read(file: Path) -> list[Line]:
    entries = []
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries
