"""BART and its tokeniser: pretrained by name, or small and new."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from tuwen.errors import require, require_choice
from tuwen.storage.hub import loading, quiet_transformers
from tuwen.storage.model_hub import announce_download
from tuwen.targets import Settings

if TYPE_CHECKING:
    from transformers import BartForConditionalGeneration

BOS, PAD, EOS = range(3)
SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]
SEPARATOR = "\n"  # closes each photo's sentence; it is a token already, so no embedding is added
FREEZABLE = {
    "embeddings": ("shared.", "embed_", "lm_head."),
    "feedforward": (".fc1.", ".fc2."),
    "encoder": ("encoder.layers.",),
    "decoder": ("decoder.layers.",),
}
LORA_TARGETS = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]


class StoryTokens:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        (self.separator,) = self.encode(SEPARATOR)

    @classmethod
    def pretrained(cls, name: str) -> "StoryTokens":
        with loading(f"the tokeniser of {name}"):
            return cls(quiet_transformers().AutoTokenizer.from_pretrained(name).backend_tokenizer)

    @classmethod
    def trained_on(cls, sentences: Sequence[str], size: int = 8000) -> "StoryTokens":
        trainer = ByteLevelBPETokenizer()
        spaced = [f" {sentence}" for sentence in sentences]
        trainer.train_from_iterator(
            spaced, size, show_progress=False, special_tokens=SPECIAL_TOKENS
        )
        return cls.from_json(trainer.to_str())

    @classmethod
    def from_json(cls, text: str) -> "StoryTokens":
        with loading("the model's tokenizer.json"):
            return cls(Tokenizer.from_str(text))

    def encode(self, text: str) -> list[int]:
        self.tokenizer.encode_special_tokens = True  # "</s>" in a story is text
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def encode_story(self, sentences: Sequence[str], max_tokens: int) -> list[int]:
        """BART's decoder starts with EOS and BOS."""
        parts = ([*self.encode(f" {text}")[:max_tokens], self.separator] for text in sentences)
        return [EOS, BOS, *(token for part in parts for token in part), EOS]

    def decode_story(self, tokens: Sequence[int]) -> list[str]:
        sentences: list[list[int]] = [[]]
        for token in tokens:
            if token == self.separator:
                sentences.append([])
            else:
                sentences[-1].append(token)
        return [" ".join(self.tokenizer.decode(sentence).split()) for sentence in sentences[:-1]]


def build_bart(
    name: str | None, sizes: Settings, freeze: Sequence[str]
) -> "BartForConditionalGeneration":
    """With no name, a new BART; `sizes` are arguments of transformers' `BartConfig`."""
    transformers = quiet_transformers()
    for part in freeze:
        require_choice("model.freeze", part, FREEZABLE)
    require(name or not freeze, "Only a pretrained BART can be frozen. Set 'model.freeze=[]'.")
    if name is None:
        bart = transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes))
    else:
        with loading(f"the language model {name}"):
            announce_download(name)
            bart = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
        require(bart.config.model_type == "bart", f"model.bart must be a BART; {name} is not.")
    bart.generation_config = transformers.GenerationConfig()  # a summariser's settings, otherwise
    patterns = [pattern for part in freeze for pattern in FREEZABLE[part]]
    for parameter_name, parameter in bart.named_parameters():
        parameter.requires_grad_(not any(pattern in parameter_name for pattern in patterns))
    return bart.train()


def add_lora(bart: "BartForConditionalGeneration", rank: int) -> None:
    """Hu et al. 2022, on every linear layer but the output's. All else is frozen."""
    import peft  # slow to import

    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=LORA_TARGETS)
    peft.inject_adapter_in_model(config, bart)
