"""Holding a decoder to its contract, on one batch. Runs and tests both use this."""

import json
from dataclasses import dataclass, replace
from textwrap import shorten

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from tuwen.console import note
from tuwen.decoding.decoder import Decoder, Rows, Step, select
from tuwen.decoding.probing import HalfPrecisionWatch, ProbeBatch, probing, reseed
from tuwen.errors import UserError
from tuwen.storage.files import json_text
from tuwen.text.vocabulary import PAD
from tuwen.vision.features import Features, FeatureShape

# How far rounding may move a logit, as a share of the logits' size.
FLOAT32_TOLERANCE, HALF_TOLERANCE = 1e-4, 0.1


def require_contract(
    decoder: Decoder, vocabulary_size: int, shape: FeatureShape, tolerance: float | None = None
) -> None:
    """Raises a UserError that names the first rule that this decoder breaks.

    The decoder and the random state are left as they were. `tolerance` is how far rounding may
    move a logit, as a share of the logits' size; by default it suits the decoder's precision.
    """
    device = next((weight.device for weight in decoder.parameters()), torch.device("cpu"))
    batch, other = (
        ProbeBatch.draw(vocabulary_size, shape, decoder.uses_labels, seed).to(device)
        for seed in (0, 1)
    )
    with probing(decoder, device):
        check = _Check(decoder, vocabulary_size, shape, batch, other)
        with HalfPrecisionWatch() as watch:
            check.whole(batch)
            check.stepwise(reorders=False)
        check.tolerance = tolerance or (HALF_TOLERANCE if watch.is_seen else FLOAT32_TOLERANCE)
        check.no_token_sees_a_later_one()
        check.no_caption_sees_another()
        check.steps_equal_the_whole_caption()
        check.settings_rebuild_it()
        check.no_token_sees_a_later_one_in_training()


@dataclass
class _Check:
    decoder: Decoder
    vocabulary_size: int
    shape: FeatureShape
    batch: ProbeBatch
    other: ProbeBatch  # of the same shapes, so that dropout draws the same masks for any mixture
    tolerance: float = 0.0

    # The rules

    def no_token_sees_a_later_one(self, when: str = "") -> None:
        """Both passes have the same shapes and round alike, so a fainter leak can be seen."""
        words, before = self.batch.words, self.whole(self.batch)
        for kept in (1, words.shape[1] // 2, words.shape[1] - 1):
            changed = torch.cat([words[:, :kept], self.other.words[:, kept:]], dim=1)
            after = self.whole(self.batch._replace(words=changed))
            self.require(
                self.error(before[:, :kept], after[:, :kept]) <= self.tolerance / 10,
                f"{when}a token sees a later one, so it would learn to copy the answer. Look in "
                "`forward` for attention with no causal mask, a bidirectional layer, a "
                "convolution that is padded on both sides, or a mean or a norm over the tokens.",
            )

    def no_token_sees_a_later_one_in_training(self) -> None:
        """Statistics of the batch may include later words. Where they do, nothing can be told."""
        for layer in self.decoder.train().modules():
            if isinstance(layer, _BatchNorm):
                layer.eval()
        if self.influence_of_other_captions() <= self.tolerance / 100:
            self.no_token_sees_a_later_one("in training mode, ")
        else:
            note(
                "Warning: in training mode, the captions of a batch influence each other in "
                f"{type(self.decoder).__name__}, even with batch norm frozen, or it has a random "
                "generator of its own. So tuwen cannot check that no token sees a later one there. "
                "Unless you meant this, look at the code that depends on `self.training`."
            )

    def no_caption_sees_another(self) -> None:
        self.require(
            self.influence_of_other_captions() <= self.tolerance,
            "a caption's logits depend on the other captions or photos of its batch. Look for a "
            "mean, a softmax or a reshape over the wrong dimension, or a missing batch_first=True.",
        )

    def steps_equal_the_whole_caption(self) -> None:
        whole, stepwise = self.whole(self.batch), self.stepwise(reorders=False)
        for position in range(whole.shape[1]):
            if self.error(whole[:, position], stepwise[:, position]) > self.tolerance:
                is_random = self.error(whole, self.whole(self.batch, seed=1)) > self.tolerance
                raise self.fault(
                    f"`step` and `forward` give different logits for word {position + 1}, so it "
                    "would caption with another network than it trained. "
                    + (
                        "It is random in evaluation mode: give F.dropout training=self.training."
                        if is_random
                        else "Make the same change in both, and carry in the state all that "
                        "`forward` reads of the earlier words, including their number."
                    )
                )
        self.require(
            self.error(stepwise, self.stepwise(reorders=True)) <= self.tolerance,
            "`step` gives other logits once the rows are reordered, as beam search does. Keep all "
            "that it remembers in the state that it returns, and none in the decoder itself.",
        )

    def settings_rebuild_it(self) -> None:
        remedy = (
            "A stored model is rebuilt from its class and settings. Add or replace layers in the "
            "__init__ of a subclass, from arguments that JSON can hold."
        )
        try:
            settings = json.loads(json_text(self.decoder.settings))
            twin = type(self.decoder)(self.vocabulary_size, self.shape, **settings)
            twin.load_state_dict(self.decoder.state_dict())
        except (TypeError, RuntimeError) as error:
            reason = shorten(str(error), 300)
            raise self.fault(f"it could not be loaded again ({reason}). {remedy}") from None
        rebuilt = replace(self, decoder=twin.to(self.batch.words.device).eval())
        self.require(
            self.error(self.whole(self.batch), rebuilt.whole(self.batch)) <= self.tolerance,
            f"it would give other logits once it is loaded again. {remedy}",
        )

    # Running the decoder

    def whole(self, batch: ProbeBatch, seed: int = 0) -> Tensor:
        """The logits of `forward`, and 0 at the padding: [captions, length, vocabulary]."""
        is_real = batch.words != PAD
        logits = self.decoder(self.memory(batch, seed), batch.words.clone())
        self.require_logits("forward", logits, int(is_real.sum()), "word of words[words != PAD]")
        padded = logits.new_zeros(*is_real.shape, logits.shape[1], dtype=torch.float32)
        return padded.index_put([is_real], logits.float())

    def stepwise(self, reorders: bool) -> Tensor:
        """The same from `step`. With `reorders`, the rows change places between the steps."""
        words, columns = self.batch.words, []
        rows = torch.arange(len(words), device=words.device)
        memory = self.memory(self.batch, seed=0)
        state = self.decoder.start(memory)
        self.require_rows("start", state, len(words))
        for column in words.T:
            step = self.decoder.step(memory, state, column[rows])
            self.require(isinstance(step, tuple), "`step` must return Step(logits, state).")
            logits, state, attention, _ = Step(*step)
            self.require_logits("step", logits, len(words), "row")
            self.require_rows("step", state, len(words))
            self.require(
                attention is None or (attention.ndim == 2 and len(attention) == len(words)),
                f"the attention of `step` must be [rows, regions], and is {_size(attention)}.",
            )
            columns.append(logits.float()[rows.argsort()])
            if reorders:
                order = torch.arange(len(words), device=words.device).roll(1)
                rows, memory, state = rows[order], select(memory, order), select(state, order)
        return torch.stack(columns, dim=1).masked_fill((words == PAD)[..., None], 0)

    def memory(self, batch: ProbeBatch, seed: int) -> Rows:
        """A row for each caption. Every pass starts here, and so from the same random state."""
        reseed(seed, batch.words.device)
        features = Features._make(part if part is None else part.clone() for part in batch.features)
        memory = self.decoder.prepare(features)
        self.require_rows("prepare", memory, len(features.vector))
        return select(memory, batch.owners)

    def influence_of_other_captions(self) -> float:
        """How far the other captions move, when the first photo and its captions change."""
        features, words, owners = self.batch
        mixed = Features._make(
            None if own is None or other is None else torch.cat([other[:1], own[1:]])
            for own, other in zip(features, self.other.features, strict=True)
        )
        changed = ProbeBatch(mixed, words.where(owners[:, None] > 0, self.other.words), owners)
        return self.error(self.whole(self.batch)[owners > 0], self.whole(changed)[owners > 0])

    # Judging what it gives

    @staticmethod
    def error(logits: Tensor, others: Tensor) -> float:
        """The largest difference, as a share of the logits' size. A shift changes no softmax."""
        size = logits.abs().median(-1, keepdim=True).values.clamp(min=1)
        logits, others = (each - each.median(-1, keepdim=True).values for each in (logits, others))
        errors = (logits - others).abs() / (size + torch.minimum(logits.abs(), others.abs()))
        return float(errors.nan_to_num(0).max())  # a word that both forbid is -inf in both

    def require_logits(self, method: str, logits: object, rows: int, unit: str) -> None:
        self.require(
            isinstance(logits, Tensor)
            and logits.shape[:-1] == (rows,)
            and logits.shape[1] >= self.vocabulary_size,
            f"`{method}` must give the vocabulary's logits for each {unit}, here "
            f"[{rows}, {self.vocabulary_size}], and gave {_size(logits)}.",
        )

    def require_rows(self, method: str, rows: object, count: int) -> None:
        if not isinstance(rows, dict):
            raise self.fault(f"`{method}` must give a dictionary of tensors, not {_size(rows)}.")
        for name, value in rows.items():
            self.require(
                isinstance(value, Tensor) and value.shape[:1] == (count,),
                f"{name!r} from `{method}` must be a tensor with a row for each photo or caption, "
                f"here [{count}, ...], and is {_size(value)}. The search reorders those rows.",
            )

    def require(self, condition: bool, fault: str) -> None:
        if not condition:
            raise self.fault(fault)

    def fault(self, fault: str) -> UserError:
        return UserError(f"{type(self.decoder).__name__} breaks the decoder contract: {fault}")


def _size(value: object) -> str:
    return str(list(value.shape)) if isinstance(value, Tensor) else f"a {type(value).__name__}"
