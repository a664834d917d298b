"""BLEU, METEOR, ROUGE-L and CIDEr by pycocoevalcap, x100, each with its protocol."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import islice

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from tuwen.console import note
from tuwen.errors import require
from tuwen.metrics import java
from tuwen.metrics.scores import Scores, counted
from tuwen.metrics.tokens import choose_tokenizer, tokenize
from tuwen.storage.stages import fingerprint
from tuwen.text.chinese import language_of


def score_captions(
    references: Mapping[str, Sequence[str]],
    candidates: Mapping[str, str],
    tokenizer: str = "auto",
    meteor: bool = True,
) -> Scores:
    require(references and all(references.values()), "Each photo needs a reference caption.")
    require(references.keys() == candidates.keys(), "Each photo needs exactly one candidate.")
    names = sorted(references)
    raw = [caption for name in names for caption in references[name]]
    tokenizer = choose_tokenizer(tokenizer, raw)
    tokens = tokenize(raw, [candidates[name] for name in names], tokenizer)
    require(any(tokens.references), "The references hold no words.")
    remaining = iter(tokens.references)
    truth = {name: list(islice(remaining, len(references[name]))) for name in names}
    hypotheses = {name: [text] for name, text in zip(names, tokens.candidates, strict=True)}

    bleu = zip(*Bleu(4).compute_score(truth, hypotheses, verbose=0), strict=True)
    found = {f"bleu{n}": both for n, both in enumerate(bleu, start=1)}  # corpus, per photo
    absent, by_photo = {}, {}
    if meteor:
        try:
            found["meteor"] = java.meteor_scores(truth, hypotheses, as_for_vist=tokenizer == "vist")
        except java.JavaError as error:
            absent["meteor"] = str(error)
    else:
        absent["meteor"] = "it was not asked for"
    found["rouge_l"] = Rouge().compute_score(truth, hypotheses)
    if len({frozenset(texts) for texts in truth.values()}) > 1:
        _, each = found["cider"] = Cider().compute_score(truth, hypotheses)
        by_photo = {name: 100 * float(value) for name, value in zip(names, each, strict=True)}
    else:
        absent["cider"] = "it weighs words by their rarity, so it needs two different photos"

    protocol: dict[str, object] = {
        "scorer": f"pycocoevalcap {version('pycocoevalcap')}",
        "tokenizer": tokens.protocol,
        "photos": len(names),
        "references": len(raw),
        "references_fingerprint": fingerprint(sorted(sorted(references[name]) for name in names)),
        **tokens.conversions,
        **count_empty(tokens.candidates),
        "absent": absent,
    }
    if "meteor" in found and language_of(raw) == "zh":
        protocol["meteor"] = "English METEOR 1.5, which splits Chinese into characters"
    values = {key: _percent(whole) for key, (whole, _) in found.items()}
    per_photo = {
        name: {key: _percent(each[row]) for key, (_, each) in found.items()}
        for row, name in enumerate(names)
    }
    texts = list(truth.values()), tokens.candidates, candidates
    return Scores(values, protocol, by_photo, *texts, per_photo=per_photo)


def count_empty(candidates: Sequence[str]) -> dict[str, int]:
    """The protocol entry for empty candidates. Warns if all are empty."""
    empty = sum(not text.strip() for text in candidates)
    if empty == len(candidates):
        note(
            "Warning: every candidate is empty, or has no word. Check that the model generated "
            "text, and that the right field of its file was read."
        )
    return counted(empty_candidates=empty)


def _percent(share: float) -> float:
    return round(100 * float(share), 4)
