"""Stories from transformers' own generation, held to one sentence for each photo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tuwen.decoding.constraints import sampling_distribution
from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.storage.hub import quiet_transformers
from tuwen.storytelling.networks.bart import BOS, EOS, PAD, SPECIAL_TOKENS
from tuwen.storytelling.networks.own_photo import with_sentence_masks
from tuwen.storytelling.sampling import validate_story_search

if TYPE_CHECKING:
    from transformers import BartForConditionalGeneration

PREFIX = (EOS, BOS)


@dataclass(frozen=True)
class SentencePerPhoto:
    """No sentence is empty or endless, and the story ends when each photo has one."""

    photos: Tensor  # [stories]
    separator: int
    max_tokens: int

    def __call__(self, tokens: Tensor, scores: Tensor) -> Tensor:
        is_end = tokens == self.separator
        steps = torch.arange(tokens.shape[1], device=tokens.device)
        length = steps[-1] - (steps * is_end).amax(1).clamp(min=len(PREFIX) - 1)
        is_done = is_end.sum(1) >= self.photos.repeat_interleave(len(tokens) // len(self.photos))
        scores = scores.clone()
        scores[:, : len(SPECIAL_TOKENS)] = -torch.inf
        scores[length == 0, self.separator] = -torch.inf
        for rows, token in ((length >= self.max_tokens, self.separator), (is_done, EOS)):
            scores[rows] = -torch.inf
            scores[rows, token] = 0
        return scores


@dataclass(frozen=True)
class SeededSampling:
    """Each story draws from its own generator, so that its batch does not change it."""

    search: Search
    generators: Sequence[torch.Generator]

    def __call__(self, tokens: Tensor, scores: Tensor) -> Tensor:
        search = self.search
        probs = sampling_distribution(scores, search.temperature, search.top_k, search.top_p)
        uniform = torch.cat([torch.rand(1, generator=generator) for generator in self.generators])
        totals = probs.cumsum(1)
        drawn = torch.searchsorted(totals, (1 - uniform.to(totals))[:, None] * totals[:, -1:])
        return torch.full_like(scores, -torch.inf).scatter(1, drawn, 0)


def cut_sentences(story: Sequence[int], separator: int, max_tokens: int) -> list[bool]:
    """For each sentence, whether the length limit ended it."""
    separators = [-1, *(place for place, token in enumerate(story) if token == separator)]
    return [end - start > max_tokens for start, end in pairwise(separators)]


def validate_search(search: Search, photos: int, bart: "BartForConditionalGeneration") -> None:
    validate_story_search(search)
    most = (bart.config.max_position_embeddings - len(PREFIX) - 1) // photos - 1
    require(search.max_length <= most, f"max_length, in tokens a sentence, may be at most {most}.")


@torch.no_grad()
def generate_stories(
    bart: "BartForConditionalGeneration",
    memory: Tensor,
    is_real: Tensor,
    photos: Sequence[int],
    separator: int,
    search: Search,
    seeds: Sequence[int],
) -> list[list[int]]:
    transformers, device = quiet_transformers(), memory.device
    validate_search(search, max(photos), bart)
    processors: list[Callable[[Tensor, Tensor], Tensor]] = [
        SentencePerPhoto(torch.tensor(photos, device=device), separator, search.max_length)
    ]
    if search.sample:
        processors.append(
            SeededSampling(search, [torch.Generator().manual_seed(seed) for seed in seeds])
        )
    beams = 1 if search.sample else search.beam_size
    settings = transformers.GenerationConfig(
        num_beams=beams,
        no_repeat_ngram_size=search.no_repeat_ngram,
        repetition_penalty=float(search.repetition_penalty),
        max_new_tokens=max(photos) * (search.max_length + 1) + 1,
        decoder_start_token_id=EOS,
        eos_token_id=EOS,
        pad_token_id=PAD,
        **({"length_penalty": search.length_penalty} if beams > 1 else {}),
    )
    if is_real.ndim == 3:  # a mask for each sentence
        bart, is_real = with_sentence_masks(bart, is_real, separator), is_real.any(1)
    stories = bart.generate(
        encoder_outputs=transformers.modeling_outputs.BaseModelOutput(last_hidden_state=memory),
        attention_mask=is_real.long(),
        decoder_input_ids=torch.tensor([PREFIX] * len(memory), device=device),
        generation_config=settings,
        logits_processor=transformers.LogitsProcessorList(processors),
    )
    return stories[:, len(PREFIX) :].tolist()
