"""The demo's vision-language model: a LLaVA of random weights, which reads the shapes' words."""

from pathlib import Path

import torch
from safetensors.torch import save_model
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from tuwen.data.shapes import COLOURS, SHAPES
from tuwen.storage.hub import quiet_transformers
from tuwen.storage.stages import cached_folder

NAME, SIZE, PATCH, WEIGHTS = "tiny_vlm", 32, 16, "model.safetensors"
SPECIAL = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
WORDS = "a an the is there and of to on above below left right beside small large describe :"
STORY_NAME = "tiny_story_vlm"  # which also reads numbered lines, and the demo's stories
STORY_WORDS = ["\n", ".", "first", "then", "last", "came", *(f"{n}." for n in range(1, 11))]
NAMES = (NAME, STORY_NAME)
CHAT = (
    "{% for turn in messages %}{% for part in turn.content %}{{ part.text or '<image>' }} "
    "{% endfor %}{{ ': ' if turn.role == 'user' else '</s>' }}{% endfor %}"
)


def tiny_vlm(name: str = NAME) -> Path:
    words = [*SPECIAL.values(), "<image>", *WORDS.split(), *COLOURS, *SHAPES]
    words += STORY_WORDS * (name == STORY_NAME)

    def build(folder: Path) -> None:
        transformers = quiet_transformers()
        tokens = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
        tokens.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        if name == STORY_NAME:
            tokens.pre_tokenizer = pre_tokenizers.Split(Regex(r"\n|\S+"), "removed", invert=True)
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokens, extra_special_tokens={"image_token": "<image>"}, **SPECIAL
        )
        square = {"height": SIZE, "width": SIZE}
        pixels = transformers.SiglipImageProcessor(size=square)
        transformers.LlavaProcessor(pixels, tokenizer, PATCH, "full", CHAT).save_pretrained(folder)

        sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
        text = {"vocab_size": len(words), "pad_token_id": 0, "eos_token_id": 1}
        config = transformers.LlavaConfig(
            vision_config=transformers.SiglipVisionConfig(
                image_size=SIZE, patch_size=PATCH, num_hidden_layers=1, **sizes
            ),
            text_config=transformers.LlamaConfig(
                num_hidden_layers=2, initializer_range=0.1, **sizes, **text
            ),
            image_token_index=words.index("<image>"),
            vision_feature_select_strategy="full",
            vision_feature_layer=-1,
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            network = transformers.LlavaForConditionalGeneration(config)
        # Any process may build this, and a network's save_pretrained writes on rank 0 alone.
        config.save_pretrained(folder)
        network.generation_config.save_pretrained(folder)
        save_model(network, str(folder / WEIGHTS))

    return cached_folder(name, [words, CHAT, SIZE, PATCH, WEIGHTS], build)
