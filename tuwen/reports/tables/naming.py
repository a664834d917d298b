"""`--row "NAME: setting=value ..."`, which names, chooses and orders a table's rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tuwen.console import note
from tuwen.errors import UserError, listing, require
from tuwen.reports.tables.summary import Row, Table

_KEY = r"[A-Za-z_][\w.]*"


def named(tables: Sequence[Table], lines: Sequence[str]) -> list[Table]:
    """A name may cover several rows, which their other settings then tell apart."""
    if not lines:
        return list(tables)
    chosen: list[list[Row]] = [[] for _ in tables]
    for line in lines:
        label, wanted = _parse(line)
        seeds = _seeds(wanted.pop("seed"), line) if "seed" in wanted else set()
        found = [
            [
                row.with_seeds(seeds) if seeds else row
                for row in table.rows
                if _has(row, wanted) and seeds <= {run.seed for run in row.runs}
            ]
            for table in tables
        ]
        if not any(found):
            rows = [_as_typed(t, row, with_seeds=bool(seeds)) for t in tables for row in t.rows]
            raise UserError(f"No run fits --row {line!r}. There are these:\n{listing(rows, 20)}")
        for kept, more in zip(chosen, found, strict=True):
            kept += [replace(row, label=label) for row in more]

    used = {run.folder for kept in chosen for row in kept for run in row.runs}
    left = ((t, r) for t in tables for r in t.rows if used.isdisjoint(run.folder for run in r.runs))
    if unnamed := [_as_typed(table, row) for table, row in left]:
        note(f"No --row names these, so they are left out:\n{listing(unnamed)}")
    return [replace(table, rows=kept) for table, kept in zip(tables, chosen, strict=True) if kept]


def _parse(line: str) -> tuple[str, dict[str, str]]:
    parts = re.fullmatch(rf"\s*(\S.*?)\s*[:：]\s*(\+?{_KEY}\s*=.*)", line, re.DOTALL)
    if not parts:
        raise UserError(
            f"--row {line!r} needs a name, a colon, and the settings that pick its runs, as in "
            '--row "Ours: model.depth=7 model.cell=indrnn".'
        )
    _, *pairs = re.split(rf"(?:^|[\s,，]+)\+?({_KEY})\s*=\s*", parts[2].strip())
    return " ".join(parts[1].split()), dict(zip(pairs[::2], pairs[1::2], strict=True))


def _seeds(typed: str, line: str) -> set[int]:
    seeds = re.split(r"[\s,，]+", typed.strip("[], "))
    require(all(map(str.isdecimal, seeds)), f"--row {line!r} must list seeds, as in seed=0,1.")
    return set(map(int, seeds))


def _has(row: Row, wanted: dict[str, str]) -> bool:
    """A sweep's job also answers to what was typed for it, such as backbone=resnet18."""
    typed = {"experiment": row.setting("name")}
    typed |= next((run.job.overrides for run in row.runs if run.job), {})
    return all(
        _plain(value) in map(_plain, [row.setting(key), typed.get(key, row.setting(key))])
        for key, value in wanted.items()
    )


def _plain(value: str) -> str:
    """So that 2e-3 is 0.002, True is true, and [1,2] is [1, 2]."""
    with suppress(ValueError):
        return repr(float(value))
    return re.sub(r"""[\s'"]""", "", value).lower()


def _as_typed(table: Table, row: Row, with_seeds: bool = False) -> str:
    seeds = [f"seed={','.join(str(run.seed) for run in row.runs)}"] * with_seeds
    return " ".join([*(f"{key}={row.setting(key)}" for key in table.settings), *seeds])
