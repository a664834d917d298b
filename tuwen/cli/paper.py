"""`tuwen paper`: runs a paper's studies, and makes its tables and figures."""

import io
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Annotated

import yaml
from typer import Argument, Option

from tuwen.cli import plot, train
from tuwen.cli.table import InLanguage, table
from tuwen.console import note
from tuwen.errors import UserError, listing, require, require_choice, require_extra
from tuwen.reports.sweep_index import INDEX, SweepIndex
from tuwen.reports.wording import Language
from tuwen.storage.files import Json, read_text, require_folder

PAPERS = Path(__file__).parents[1] / "reports/papers"
TABLE_SUFFIXES, FIGURE_SUFFIXES = (".docx", ".tex", ".xlsx", ".md"), (".pdf", ".png")
COMMANDS: dict[str, Callable[..., None]] = {
    "table": table,
    "curves": plot.curves,
    "scores": plot.scores,
    "examples": plot.examples,
}
# All that a study on generated data takes from the command line.
GENERAL = ("seed", "preset", "trainer", "logger", "hydra")


def paper(
    name: Annotated[str, Argument(help="Its experiment, such as deep_nic.")],
    settings: Annotated[
        list[str] | None, Argument(help="As in training: data=coco data.root=PATH seed=0,1,2")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder; by default runs/NAME/paper-DATA.")] = None,
    language: InLanguage = Language.EN,
) -> None:
    """Run a paper's studies, and make its tables and figures. Repeat it to resume."""
    require_choice("The paper", name, sorted(file.stem for file in PAPERS.glob("*.yaml")))
    require_extra("office", "docx")
    require_extra("office", "xlsxwriter")
    plan, typed = yaml.safe_load(read_text(PAPERS / f"{name}.yaml")), _by_key(settings or [])
    for key in ("run_dir", "hydra.sweep.dir", "study", "experiment"):
        require(key not in typed, f"Leave {key} out: the paper and --out decide it.")
    if (data := _data_of(typed)) == "demo":
        typed.setdefault("preset", "preset=demo")
    out = out or Path("runs", name, "paper-" + re.sub(r"\W+", "-", data))
    require_folder(out, "--out", "runs, tables and figures")

    problems = [
        f"Some jobs of {study} failed: see {out / study / 'failures'}."
        for study, own in plan["studies"].items()
        if not _run_study(out / study, own, typed)
    ]
    # A new folder each time, since the user may have edited what an earlier one holds.
    folders = chain([out / "results"], (out / f"results-{number}" for number in count(2)))
    results = next(folder for folder in folders if not folder.exists())
    for stem, options in plan["results"].items():
        try:
            _make(results / stem, out, language, **options)
        except UserError as error:
            problems.append(f"There is no {stem}: {error}")
    require(not problems, f"The results are incomplete.\n{listing(problems, 30)}")


def _by_key(lines: Sequence[str]) -> dict[str, str]:
    return {line.lstrip("+~").partition("=")[0]: line for line in lines}


def _data_of(lines: dict[str, str]) -> str:
    return lines.get("data", "data=demo").partition("=")[2]


def _run_study(folder: Path, study: Json, typed: dict[str, str]) -> bool:
    """Whether every job finished. One that diverges is a result too, so the others go on."""
    if study.get("generated_data"):
        typed = {key: line for key, line in typed.items() if key.startswith(GENERAL)}
    lines = _by_key(study["settings"].split()) | typed
    earlier, written = SweepIndex.read(folder), _last_written(folder / INDEX)
    for job in filter(earlier.has_started, earlier.jobs):
        data = job.overrides.get("data", "demo")
        _require_own(data in _data_of(lines).split(","), folder, f"Its data is {data}.")
    note(f"Study {folder.name}: {' '.join(lines.values())}")
    try:
        with redirect_stdout(sys.stderr):
            train.main(["-m", *lines.values(), f"hydra.sweep.dir={folder}"])
    except SystemExit as stop:
        has_begun = _last_written(folder / INDEX) != written
        if (
            stop.code != 1
            or not has_begun
            or not any(j.failure for j in SweepIndex.read(folder).jobs)
        ):
            raise
        _require_matching_runs(folder)
        if not any(folder.glob("*/metrics.json")):
            raise
        return False
    _require_matching_runs(folder)
    return True


def _last_written(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None


def _require_matching_runs(folder: Path) -> None:
    """Each finished run was accepted by this command, or differs from such a one in its seed."""
    from tuwen.reports.tables.runs import find_runs

    sweep, first_seeds = SweepIndex.read(folder), dict[str, Json]()
    for run in find_runs([folder]):
        if not run.job:
            continue
        is_refused = run.job.failure and (run.metrics or "differs from this one" in run.job.failure)
        _require_own(not is_refused, folder, f"The reasons are in {folder / 'failures'}.")
        if run.metrics:
            first = first_seeds.setdefault(
                sweep.seeds_of(run.job.overrides)[0].folder, run.settings
            )
            differing = [k for k in first | run.settings if first.get(k) != run.settings.get(k)]
            _require_own(not differing, folder, f"Its seeds differ in {', '.join(differing)}.")


def _require_own(is_own: bool, folder: Path, reason: str) -> None:
    require(
        is_own,
        f"{folder} holds runs that this command's settings do not match, so no results were made. "
        f"{reason} Repeat the earlier settings, or give another --out.",
    )


def _make(
    stem: Path, out: Path, language: Language, kind: str, of: list[str], **options: object
) -> None:
    """The `options` are those of `tuwen table` or `tuwen plot`. Any may be given by language."""
    from tuwen.reports.tables.baseline import TooFewSeedsError

    chosen: Json = {k: v[language] if isinstance(v, dict) else v for k, v in options.items()}
    if "published" in chosen:
        chosen["published"] = PAPERS / chosen["published"]
    command = partial(COMMANDS[kind], [out / study for study in of], language=language)
    first, *others = TABLE_SUFFIXES if kind == "table" else FIGURE_SUFFIXES
    try:
        command(out=stem.with_suffix(first), **chosen)
    except TooFewSeedsError:
        note(f"{stem.name} has no significance test, which needs two seeds.")
        chosen |= {"baseline": None, "intervals": None}
        others.append(first)
    with redirect_stderr(io.StringIO()):  # the first has given every note
        for suffix in others:
            command(out=stem.with_suffix(suffix), **chosen)
