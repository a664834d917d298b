"""Any chat model of transformers that reads photos as a storyteller, with or without an adapter."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from tuwen.data.records import Record
from tuwen.data.stories import MAX_PHOTOS, PhotoSequence, require_story_length
from tuwen.decoding.search import Search
from tuwen.decoding.search_settings import MAX_LENGTH
from tuwen.decoding.seeding import EVALUATION_SEED, photo_key
from tuwen.errors import require, require_choice
from tuwen.hardware import fast_float32
from tuwen.pretrained.model import PretrainedModel
from tuwen.pretrained.stages import cached_image_tokens
from tuwen.storage.stages import fingerprint
from tuwen.storage.tensor_cache import Tensors
from tuwen.storytelling.matching import MODELS, AlbumMatcher
from tuwen.storytelling.pipeline import Story, Storyteller
from tuwen.storytelling.prose import as_prose
from tuwen.storytelling.ranking import SentenceRanker
from tuwen.storytelling.sampling import sample_story, validate_story_search
from tuwen.storytelling.scene import NO_PHOTO, Scene
from tuwen.storytelling.vlm.albums import INPUTS, AlbumPhoto, AlbumReader
from tuwen.storytelling.vlm.decoder import ChatDecoder
from tuwen.storytelling.vlm.descriptions import Describer
from tuwen.storytelling.vlm.occasions import (
    PLACEHOLDER,
    find_occasion,
    validate_placeholders,
    with_occasion,
)
from tuwen.vision.photos import Photo, each_photo

if TYPE_CHECKING:
    from transformers import PreTrainedModel

STORY_PROMPT = "Tell the story of these photos, with one sentence for each."
STORY_SEARCH = {
    "max_length": 60,
    "beam_size": 1,
    "no_repeat_ngram": 4,
    "best_of": 8,
    "sample": True,
    "temperature": 0.5,
    "top_k": 50,
    "top_p": 0.9,
}
OPENING_TOKENS = 8  # at most, of a line's number
_PER_TOKEN_MASKS = {"cross_attention_mask", "image_attention_mask"}  # Llama 3.2's and Idefics'
EXPORT_CARD = Path(__file__).parents[1] / "templates" / "adapter_export_card.md"


@dataclass
class VLMStoryteller(PretrainedModel, Storyteller):
    inputs: str = "pixels"
    describer: Describer | None = None  # unless it reads pixels alone

    def __post_init__(self) -> None:
        require(
            self.prompter.is_chat and not self.network.config.is_encoder_decoder,
            f"{self.base.name} is not a chat model, so it cannot read several photos. Use it with "
            "`tuwen caption`, or choose one such as HuggingFaceTB/SmolVLM-500M-Instruct.",
        )
        require(
            _PER_TOKEN_MASKS.isdisjoint(inspect.signature(self.network.forward).parameters),
            f"{self.base.name} reads photos through cross-attention, which tuwen cannot continue "
            "from one sentence to the next. Choose a model such as SmolVLM, Qwen-VL or LLaVA.",
        )
        validate_chat_search(self.search)
        validate_placeholders(self.prompter.prompt)

    @staticmethod
    def default_search(network: "PreTrainedModel") -> dict[str, Any]:
        return dict(STORY_SEARCH)

    @property
    def names_occasion(self) -> bool:
        return PLACEHOLDER in self.prompter.prompt

    def reading(self, inputs: str, captioner: str | None) -> Self:
        """This model, reading pixels, a captioner's descriptions, or both."""
        require_choice("inputs", inputs, INPUTS)
        describer = None if inputs == "pixels" else Describer(str(captioner), self.network.device)
        return replace(self, inputs=inputs, describer=describer)

    def to(self, device: torch.device) -> Self:
        if self.describer and self.describer.device != device:
            self.describer = replace(self.describer, device=device)
        return super().to(device)

    def story(self, photos: Photo | Iterable[Photo], seed: int = 0, **search: object) -> Story:
        given, settings = list(each_photo(photos)), self.search.changed(**search)
        require_story_length(len(given))
        validate_chat_search(settings)
        descriptions = self.describer.describe(given) if self.describer else [""] * len(given)
        album = [*map(self._album_photo, given, descriptions)]
        seed = _album_seed(seed, [*map(photo_key, given)])
        return self._tell(AlbumReader(self.prompter), album, settings, seed, given)

    def for_sequences(
        self, sequences: Sequence[PhotoSequence]
    ) -> Callable[[Sequence[int]], list[Story]]:
        """Photos that come with people's descriptions are not opened."""
        validate_chat_search(self.search)
        records = [photo for s in sequences if not s.is_described for photo in s.photos]
        read, written = self.album_reader(records), self.describe(records)

        def tell(sequence: PhotoSequence) -> Story:
            if sequence.is_described:
                album = [AlbumPhoto(None, description_of(photo, {})) for photo in sequence.photos]
            else:
                album = self.album_of(sequence.photos, written)
            paths = [] if sequence.is_described else [photo.path for photo in sequence.photos]
            seed = _album_seed(EVALUATION_SEED, [p.fingerprint or p.name for p in sequence.photos])
            return self._tell(read, album, self.search, seed, paths)

        return lambda rows: [tell(sequences[row]) for row in rows]

    def _tell(
        self,
        read: AlbumReader,
        album: Sequence[AlbumPhoto],
        search: Search,
        seed: int,
        photos: Sequence[Photo],
    ) -> Story:
        matcher = AlbumMatcher(photos, self.network.device)
        occasion = find_occasion(matcher) if photos and self.names_occasion else None
        descriptions = [photo.description for photo in album]
        story = self.narrate(read(album, occasion), descriptions, search, seed, matcher)
        return replace(story, occasion=occasion)

    def narrate(
        self,
        album: Tensors,
        descriptions: Sequence[str],
        search: Search,
        seed: int,
        matcher: AlbumMatcher | None = None,
    ) -> Story:
        """With a sentence for each of the `descriptions`, which may be empty texts."""
        device, count = self.network.device, len(descriptions)
        room = self.prompter.free_positions(album) // count - OPENING_TOKENS
        require(room > 0, "These photos leave the model no room for a story. Give it fewer.")
        search = search.changed(max_length=min(search.max_length, room))
        ranker = SentenceRanker(matcher or AlbumMatcher((), device), descriptions)
        with torch.autocast(device.type, enabled=False), fast_float32(device):
            told = sample_story(ChatDecoder(self.prompter, album), count, search, seed, ranker)
        story = Story.of(told, [Scene(NO_PHOTO)] * count, ranker.model_name)
        return replace(story, descriptions=descriptions) if any(descriptions) else story

    def describe(self, records: Sequence[Record]) -> dict[str, str]:
        """The captioner's descriptions, by fingerprint."""
        return self.describer.describe_records(records) if self.describer else {}

    def album_reader(self, records: Sequence[Record]) -> AlbumReader:
        """Fills the cache of these photos' image tokens, if the model reads pixels."""
        self.network.eval()
        if self.inputs == "descriptions" or not records:
            return AlbumReader(self.prompter)
        tokens = cached_image_tokens(self.prompter, self.image_side_key, records)
        return AlbumReader(self.prompter, tokens)

    def album_of(
        self, photos: Sequence[Record], written: Mapping[str, str], version: int = 0
    ) -> list[AlbumPhoto]:
        """A photo whose file is missing is its description alone."""
        return [
            self._album_photo(p if p.fingerprint else None, description_of(p, written, version))
            for p in photos
        ]

    def _album_photo(self, pixels: Photo | Record | None, description: str) -> AlbumPhoto:
        return AlbumPhoto(
            None if self.inputs == "descriptions" else pixels,
            "" if self.inputs == "pixels" else description,
        )

    def concept_model(self) -> str | None:
        return MODELS["en"] if self.names_occasion else None

    def parts(self) -> dict[str, str]:
        captioner = {"captioner": f"`{self.describer.name}`"} if self.describer else {}
        return super().parts() | {"inputs": self.inputs} | captioner

    def write_export(self, folder: Path) -> None:
        from tuwen.pretrained.export import export_pretrained

        whole = min(MAX_PHOTOS * (self.search.max_length + OPENING_TOKENS), MAX_LENGTH)
        search = self.search.changed(max_length=whole)  # tuwen's limit is for each sentence
        captioner = self.describer and self.describer.name
        prompt = with_occasion(self.prompter.prompt, PLACEHOLDER)  # with no brackets
        about = {"reads": self.inputs, "captioner": captioner, "has_occasion": self.names_occasion}
        export_pretrained(self, folder, search, EXPORT_CARD, prompt=prompt, **about)


def validate_chat_search(search: Search) -> None:
    validate_story_search(search)
    require(
        search.beam_size == 1 and not search.length_penalty,
        "A vision-language model tells a story by sampling or greedily, so beam_size and "
        "length_penalty do not apply.",
    )


def description_of(photo: Record, written: Mapping[str, str], version: int = 0) -> str:
    """One of people's descriptions, which VIST has in lower case, or else the captioner's."""
    if photo.captions:
        text = photo.captions[version % len(photo.captions)]
        return as_prose(text) if text.islower() and text.isascii() else text
    return written.get(photo.fingerprint, "")


def _album_seed(seed: int, photos: Sequence[str]) -> int:
    return int(fingerprint([int(seed), *photos])[:15], 16)
