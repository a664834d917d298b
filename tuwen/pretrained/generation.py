"""Answers from transformers' own `generate`, under tuwen's search settings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.pretrained.inputs import batchable_groups, model_arguments
from tuwen.pretrained.next_token import NextToken
from tuwen.pretrained.prompter import Prompter
from tuwen.storage.tensor_cache import Tensors

if TYPE_CHECKING:
    from transformers import PreTrainedModel
    from transformers.utils import ModelOutput

# This max_length only stops a model that would never end.
GREEDY = {"beam_size": 1, "max_length": 1000}
_UNSUPPORTED = ("groups", "diversity", "consensus", "begin_with", "must_include", "must_exclude")
# Of a checkpoint's generation_config.json. `NextToken` does the work of the first three, and the
# next three would stop a caption with no sign of it.
_OVERRIDDEN: dict[str, object] = {
    "do_sample": False,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    **dict.fromkeys(["forced_eos_token_id", "max_time", "stop_strings"]),
}
_RESPECTED = (
    *("min_length", "min_new_tokens", "early_stopping", "exponential_decay_length_penalty"),
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"),
    *("encoder_repetition_penalty", "encoder_no_repeat_ngram_size", "forced_bos_token_id"),
    *("guidance_scale", "renormalize_logits"),
)


class Answer(NamedTuple):
    text: str
    score: float
    is_cut: bool


def default_search(network: "PreTrainedModel") -> dict[str, Any]:
    """Greedy search, with the repetition settings of the checkpoint's generation_config.json."""
    own = network.generation_config
    return GREEDY | {
        "no_repeat_ngram": own.no_repeat_ngram_size or 0,
        "repetition_penalty": own.repetition_penalty or 1.0,
    }


def checkpoint_rules(network: "PreTrainedModel") -> dict[str, object]:
    """What else the checkpoint asks of `generate`. It applies, and no search setting changes it."""
    own = network.generation_config.to_dict()
    return {name: own[name] for name in _RESPECTED if own.get(name) is not None}


def generate_arguments(search: Search) -> dict[str, object]:
    require(search.best_of == 1, "best_of is for stories.")
    for name in _UNSUPPORTED:
        require(
            getattr(search, name) == getattr(Search(), name),
            f"The search setting {name} does not apply to a vision-language model. Steer it with "
            "its prompt.",
        )
    beams = 1 if search.sample else search.beam_size
    arguments = {"num_beams": beams, "num_return_sequences": 1, "return_dict_in_generate": True}
    if beams > 1:
        ranking = {"length_penalty": search.length_penalty, "output_scores": True}
        return _OVERRIDDEN | arguments | ranking | {"num_return_sequences": search.n_best}
    return _OVERRIDDEN | arguments


@torch.no_grad()
def generate_answers(
    prompter: Prompter, photos: Sequence[Tensors], search: Search, seeds: Sequence[int] = ()
) -> list[list[Answer]]:
    """Each photo's `n_best`, the best first. With no seeds, it samples by the global generator."""
    network, settings, found = prompter.network, generate_arguments(search), {}
    copies = search.n_best if search.sample else 1
    # In half precision, batching changes the rounding and so the samples: go photo by photo.
    separate = range(len(photos)) if seeds and network.dtype != torch.float32 else ()
    for rows in batchable_groups(photos, separate):
        arguments = model_arguments(network, *(photos[row] for row in rows for _ in range(copies)))
        next_token = NextToken(search, [seeds[row] for row in rows] if seeds else [])
        limit = min(search.max_length, prompter.free_positions(photos[rows[0]]))
        with torch.autocast(network.device.type, enabled=False):
            output = network.generate(
                **arguments, **settings, max_new_tokens=limit, logits_processor=[next_token]
            )
        answers = _answers(prompter, output, next_token)
        for number, row in enumerate(rows):
            own = answers[number * search.n_best : (number + 1) * search.n_best]
            found[row] = sorted(own, key=lambda answer: -answer.score)
    return [found[row] for row in range(len(photos))]


def _answers(prompter: Prompter, output: "ModelOutput", next_token: NextToken) -> list[Answer]:
    has_beams = "beam_indices" in output
    steps = output.beam_indices.shape[1] if has_beams else len(next_token.log_probs)
    tokens = output.sequences[:, -steps:]
    is_end = torch.isin(tokens, tokens.new_tensor(prompter.ends))
    is_scored = is_end.cumsum(1) - is_end.long() == 0  # up to and including the first end
    if has_beams:
        scores = output.sequences_scores
    else:
        totals = torch.cat(next_token.log_probs, 1).to(is_scored.device).where(is_scored, 0).sum(1)
        scores = totals / is_scored.sum(1) ** next_token.search.length_penalty
    kept = [row[keep].tolist() for row, keep in zip(tokens, is_scored & ~is_end, strict=True)]
    texts = (prompter.answer_text(row).split() for row in kept)
    return [
        Answer(" ".join(words), score, is_cut=not has_ended)
        for words, score, has_ended in zip(
            texts, scores.tolist(), is_end.any(1).tolist(), strict=True
        )
    ]
