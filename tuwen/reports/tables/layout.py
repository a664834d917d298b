"""What a table says, cell by cell, whichever format then sets it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tuwen.reports.tables.published import PublishedRow
from tuwen.reports.tables.summary import Row, Table
from tuwen.reports.wording import COST_TITLES, Language, in_shown_units

SIGNIFICANT, QUOTED, ABSENT = "*", "†", "-"
EARLIER_COUNTED = 2  # outputs, where costs.json does not say


class Cell(NamedTuple):
    text: str
    is_best: bool = False
    mark: str = ""  # a superscript, which the notes explain

    def __str__(self) -> str:
        return self.text + self.mark


class Sheet(NamedTuple):
    caption: str
    header: list[Cell]
    labels: int  # so many columns name a row, and the others are figures
    intervals: int  # so many of the last are differences from the baseline, if those stand apart
    quoted: list[list[Cell]]
    own: list[list[Cell]]
    notes: str
    protocol: str

    @property
    def lines(self) -> list[list[Cell]]:
        return [self.header, *self.quoted, *self.own]


@dataclass(frozen=True)
class Layout:
    costs: Sequence[str] = ("parameters", "minutes")
    intervals: Sequence[str] | None = None  # the scores whose gains have a column
    published: Sequence[PublishedRow] = ()
    language: Language = Language.EN
    caption: str = ""
    note: str = ""
    asked: Sequence[str] = ()  # the scores, of which some may be in the published rows only
    gains_apart: bool = False  # after all figures, and not each beside its score

    def figures(self, table: Table) -> list[str]:
        known = {*table.scores, *(key for row in self.published for key in row.figures)}
        asked = (key for key in self.asked if key in known)
        return list(dict.fromkeys([*asked, *table.scores, *self.costs]))

    def quoted(self, table: Table) -> list[PublishedRow]:
        return [row for row in self.published if row.figures.keys() & self.figures(table)]

    def sheet(self, table: Table, for_print: bool = False, has_bold: bool = True) -> Sheet:
        """A printed page is narrow: it gets one interval, and seeds only where rows differ."""
        say, is_named = self.language.say, bool(table.rows[0].label)
        title = partial(self.language.title_of, for_print=for_print)
        settings = table.telling_settings() if is_named else table.settings
        labels = [[say("Model"), *(row.label for row in table.rows)]] * is_named
        labels += [[title(key), *(row.setting(key) for row in table.rows)] for key in settings]
        columns = [[Cell(one_line(text)) for text in column] for column in labels]

        seeds = [self._seeds(row) for row in table.rows]
        if not for_print or len(set(seeds)) > 1 or not seeds[0].isdigit():
            columns.append([Cell(text) for text in (title("seeds"), *seeds)])
        first_figure, keys = len(columns), self.figures(table)
        intervals = self._intervals(table, for_print)
        order = [(key, False) for key in keys] + [(key, True) for key in intervals]
        if not self.gains_apart:
            order.sort(key=lambda column: keys.index(column[0]))
        for key, is_gain in order:
            heading = say("Δ {} (95% CI)", title(key)) if is_gain else title(key)
            cell = _gain if is_gain else _figure
            columns.append([Cell(heading), *(cell(table, row, key) for row in table.rows)])

        header, *own = map(list, zip(*columns, strict=True))
        quoted = [
            [Cell(one_line(f"{name} {source}"), mark=QUOTED), *[Cell("")] * (first_figure - 1)]
            + [
                Cell("" if is_gain else figures[key].text if key in figures else ABSENT)
                for key, is_gain in order
            ]
            for name, source, figures in self.quoted(table)
        ]
        is_bold = has_bold and any(cell.is_best for line in own for cell in line)
        sentences = self._notes(table, settings, is_bold, bool(intervals))
        notes = one_line(self.language.sentences([*sentences]))
        caption = one_line(self.caption)
        widths = len(labels), len(intervals) * self.gains_apart
        return Sheet(caption, header, *widths, quoted, own, notes, protocol_of(table))

    def _intervals(self, table: Table, for_print: bool) -> list[str]:
        usual = table.main_score if for_print else table.scores
        wanted = usual if self.intervals is None else self.intervals
        return [key for key in wanted if any(key in row.gains for row in table.rows)]

    def _seeds(self, row: Row) -> str:
        finished, started = len(row.finished), len(row.runs)
        if all(run.failure for run in row.runs):
            return self.language.say(
                "failed" if any(r.has_started for r in row.runs) else "refused"
            )
        is_whole = finished == started
        return str(finished) if is_whole else self.language.say("{} of {} seeds", finished, started)

    def _notes(
        self, table: Table, shown: Collection[str], is_bold: bool, has_intervals: bool
    ) -> Iterator[str]:
        say, titles, keys = self.language.say, table.titles(), self.figures(table)
        if dataset := table.protocol.get("dataset"):
            where = f"{dataset} ({table.scope})" if table.scope else dataset
            split = table.protocol.get("split", "test")
            yield say(f"Scores are on the {split} split of {{}}.", where)
        counts = {len(row.finished) for row in table.rows} - {0}
        if counts == {1}:
            yield say("Each row is one run.")
        elif len(counts) == 1:
            yield say("Mean ± standard deviation over {} seeds.", *counts)
        else:
            yield say("Mean ± standard deviation over seeds.")
        for key, values in table.unequal_conditions().items():
            if key not in shown:
                each = (f"{value} ({'; '.join(rows)})" for value, rows in values.items())
                yield say("The rows differ in {}: {}.", key, ", ".join(each))
        if is_bold:
            yield say("The best mean is in bold.")
        if "accuracy" in keys:
            yield say("Accuracy is that of the next word, on the val split.")
        if table.baseline is not None:
            baseline = titles[table.baseline]
            if has_intervals:
                yield say("Δ is the difference from {}.", baseline)
            gains = [gain for row in table.rows for gain in row.gains.values()]
            test = say("Welch's t-test over seeds, p < 0.05, uncorrected")
            if any(gain.is_significant for gain in gains):
                yield say("* Differs from {} ({}).", baseline, test)
            elif any(gain.is_tested for gain in gains):
                yield say("No difference from {} is significant ({}).", baseline, test)
            if not all(gain.is_tested for gain in gains):
                yield say("A score that varies over the seeds of neither row is not tested.")
        if self.quoted(table):
            yield say("† Quoted as published, and not ranked.")
        costs = [run.measured for row in table.rows for run in row.finished]
        counted = {each.get("outputs", EARLIER_COUNTED) for each in costs if "flops" in each}
        if "flops" in keys and counted:
            yield say(
                "GFLOPs are for a photo, with the search, at two for each multiply-add: a run's "
                "mean over {} test outputs, whose length affects it.",
                "/".join(map(str, sorted(counted))),
            )
        timed_on = {each["hardware"] for each in costs if "seconds" in each}
        if "seconds" in keys and timed_on:
            machines = "; ".join(sorted(timed_on))
            yield say("Timed on {}.", re.sub(r"threads?\b", lambda word: say(word[0]), machines))
        for title, row in zip(titles, table.rows, strict=True):
            failed = [run for run in row.runs if run.failure]
            for run in {run.failure: run for run in reversed(failed)}.values():
                if run.has_started:
                    yield say("{} failed with seed {}: {}", title, run.seed, run.failure)
                else:
                    yield say("{} was refused before training: {}", title, run.failure)
        yield self.note


def protocol_of(table: Table) -> str:
    return one_line("; ".join(f"{key}: {value}" for key, value in table.protocol.items()) + ".")


def one_line(text: str) -> str:
    """Without control characters either, which neither XML nor TeX takes."""
    return re.sub(r"[\s\x00-\x1f\x7f\ud800-\udfff]+", " ", text).strip()


def _figure(table: Table, row: Row, key: str) -> Cell:
    if not (spread := row.figures.get(key)):
        return Cell(ABSENT)
    text = format(in_shown_units(key, spread.mean), table.style(key))
    if spread.deviation is not None and (key == "flops" or key not in COST_TITLES):
        text += f" ± {in_shown_units(key, spread.deviation):{table.style(key)}}"
    differs = key in row.gains and row.gains[key].is_significant
    return Cell(text, table.is_best(row, key), SIGNIFICANT * differs)


def _gain(table: Table, row: Row, key: str) -> Cell:
    if not (gain := row.gains.get(key)):
        return Cell("")
    difference, low, high = (format(value, f"+{table.style(key)}") for value in gain)
    return Cell(f"{difference} [{low}, {high}]" if gain.is_tested else difference)
