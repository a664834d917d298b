"""An adapter that peft saved with no help from tuwen."""

from pathlib import Path

from torch import nn

from tuwen.errors import UserError, first_line, require
from tuwen.storage.files import read_json
from tuwen.storage.model_hub import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from tuwen.storage.stages import file_fingerprint

_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")


def has_processor(folder: Path) -> bool:
    """transformers' `Trainer` saves the one that it trained with, and its chat template."""
    has_tokenizer = (folder / "tokenizer_config.json").is_file()
    return has_tokenizer and any((folder / name).is_file() for name in _PROCESSOR_FILES)


def load_peft_adapter(network: nn.Module, name: str, folder: Path) -> tuple[nn.Module, object]:
    """The adapter, and what identifies it. It may change any layers, on the image side too."""
    import peft  # slow to import

    config = peft.PeftConfig.from_pretrained(str(folder))
    require(
        not (config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None)),
        f"The adapter in {folder} changes the model's input, which tuwen prepares itself. Use an "
        "adapter of its layers, such as LoRA.",
    )
    require(
        not getattr(config, "megatron_config", None),  # peft would import the module that it names
        f"The adapter in {folder} is for Megatron's layers, and not for those of transformers.",
    )
    try:
        adapter = peft.PeftModel.from_pretrained(
            network, folder, torch_device="cpu", strict_adapter_check="error"
        )
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"The adapter in {folder} does not fit {name}: {first_line(error):.300}"
            "\nCorrect base_model_name_or_path in its adapter_config.json."
        ) from None
    weights = file_fingerprint(folder / ADAPTER_WEIGHTS)
    return adapter, [weights, read_json(folder / ADAPTER_CONFIG)]
