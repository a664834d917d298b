"""Hu et al. 2022: low-rank adapters on a frozen model's text side, through peft."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from tuwen.errors import (
    UserError,
    as_config_error,
    require,
    require_counts,
    require_fractions,
    suggestion,
)

if TYPE_CHECKING:
    from peft import PeftModel
    from transformers import PreTrainedModel

IMAGE_SIDE = "vision|visual|image|connector|projector|qformer"  # in layers' names
QUERY_AND_VALUE = ("q_proj", "v_proj", "query", "value")  # a model has one pair or the other
MAX_RANK = 1024


@dataclass(frozen=True)
class Lora:
    """conf/model/vlm_lora.yaml explains the settings."""

    rank: int = 8
    alpha: float = 16
    dropout: float = 0.0
    targets: Sequence[str] = QUERY_AND_VALUE

    def __post_init__(self) -> None:
        require_counts(rank=self.rank)
        require_fractions(dropout=self.dropout)
        require(self.rank <= MAX_RANK, f"model.lora.rank may be at most {MAX_RANK}.")
        require(self.alpha > 0, "model.lora.alpha must be above 0.")
        require(
            self.targets and not isinstance(self.targets, str),
            "model.lora.targets is a list, as [q_proj].",
        )
        object.__setattr__(self, "targets", tuple(map(str, self.targets)))

    def for_network(self, network: "PreTrainedModel") -> Self:
        """Keeps the default targets that this network has, and refuses other missing ones."""
        layers = [name for name, _ in network.named_modules() if not re.search(IMAGE_SIDE, name)]
        found = _matching_targets(self.targets, layers)
        missing = [target for target in self.targets if target not in found]
        if missing and not (found and self.targets == QUERY_AND_VALUE):
            modules = dict(network.named_modules())
            linear = (name for name in layers if _is_linear(modules[name]))
            names = dict.fromkeys(re.sub(r"\.(base_layer|lora_.*)$", "", name) for name in linear)
            own = sorted({name.rpartition(".")[2] for name in names})
            raise UserError(
                f"This model's text side has no layer named {' or '.join(missing)}."
                f"{suggestion(missing[0], own)} Choose model.lora.targets from: {', '.join(own)}."
            )
        return replace(self, targets=found)

    def as_trained(self, weights: Iterable[str]) -> Self:
        """With the targets that have weights: an adapter may list more than it adapted."""
        layers = [name.split(".lora_")[0] for name in weights]
        return replace(self, targets=_matching_targets(self.targets, layers))

    def adapt(self, network: "PreTrainedModel") -> "PeftModel":
        """Adds the layers to `network` itself, and returns peft's handle on them."""
        import peft  # slow to import

        names = "|".join(map(re.escape, self.targets))
        config = peft.LoraConfig(
            r=self.rank,
            lora_alpha=self.alpha,
            lora_dropout=self.dropout,
            target_modules=rf"(?!.*({IMAGE_SIDE}))(.*\.)?({names})",
        )
        with as_config_error("model.lora"):
            return peft.get_peft_model(network, config)


def _matching_targets(targets: Sequence[str], layers: Sequence[str]) -> list[str]:
    return [name for name in targets if any(f".{layer}".endswith(f".{name}") for layer in layers)]


def _is_linear(layer: object) -> bool:
    return hasattr(layer, "in_features") or hasattr(layer, "nx")  # GPT-2's have `nx`
