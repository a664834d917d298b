"""Any image-to-text model of transformers as a captioner, with or without an adapter."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tuwen.captioning.pipeline import Caption, Captioner
from tuwen.data.records import Record
from tuwen.decoding.seeding import EVALUATION_SEED, photo_seeds
from tuwen.errors import require_counts
from tuwen.pretrained.generation import Answer, default_search, generate_answers, generate_arguments
from tuwen.pretrained.model import PretrainedModel
from tuwen.pretrained.stages import InputReader, input_reader
from tuwen.text.chinese import language_of
from tuwen.vision.photos import Photo, each_photo

EXPORT_CARD = Path(__file__).parents[1] / "templates" / "adapter_export_card.md"


@dataclass
class VLMCaptioner(PretrainedModel, Captioner):
    default_search = staticmethod(default_search)

    def __post_init__(self) -> None:
        generate_arguments(self.search)  # refuses what does not apply

    def candidates(
        self,
        photos: Photo | Iterable[Photo],
        batch_size: int = 16,
        seed: int | None = None,
        **search: object,
    ) -> Iterator[list[Caption]]:
        require_counts(batch_size=batch_size)
        generate_arguments(settings := self.search.changed(**search))
        remaining = iter(each_photo(photos))
        while batch := list(islice(remaining, batch_size)):
            inputs, seeds = [*map(self.prompter.inputs, batch)], photo_seeds(batch, settings, seed)
            yield from map(_captions, generate_answers(self.prompter, inputs, settings, seeds))

    def input_reader(self, records: Sequence[Record]) -> InputReader:
        self.network.eval()
        return input_reader(self.prompter, self.image_side_key, records)

    def for_records(self, records: Sequence[Record]) -> Callable[[Sequence[int]], list[Caption]]:
        generate_arguments(self.search)
        read = self.input_reader(records)

        def caption(rows: Sequence[int]) -> list[Caption]:
            inputs = [read(records[n]) for n in rows]
            seeds = photo_seeds([records[n].path for n in rows], self.search, EVALUATION_SEED)
            found = generate_answers(self.prompter, inputs, self.search, seeds)
            return [_captions(answers)[0] for answers in found]

        return caption

    def language(self) -> str | None:
        return language_of([self.prompter.prompt]) if self.prompter.prompt else None

    def summary(self) -> dict[str, str]:
        return self.parts()

    def write_export(self, folder: Path) -> None:
        from tuwen.pretrained.export import export_pretrained

        export_pretrained(self, folder, self.search, EXPORT_CARD)


def _captions(answers: Sequence[Answer]) -> list[Caption]:
    return [Caption(text, text.split(), score, is_cut) for text, score, is_cut in answers]
