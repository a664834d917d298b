"""LoRA on a pretrained vision-language model, for captions. See docs/pretrained.md."""

from lightning_modules.lora_module import LoRAModule
from tuwen.captioning.vlm.batches import VLMDataset, vlm_datasets
from tuwen.captioning.vlm.captioner import VLMCaptioner
from tuwen.captioning.vlm.task import VLMTask
from tuwen.data.description import PhotoData
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.pretrained.answers import AnswerBatch
from tuwen.pretrained.generation import generate_answers
from tuwen.training.task import Setup


class VLMLoRA(LoRAModule[VLMCaptioner]):
    """conf/model/vlm_lora.yaml explains the settings."""

    task_type = VLMTask

    def build(self, setup: Setup[PhotoData]) -> None:
        captions = [text for record in setup.data.photos_of()["train"] for text in record.captions]
        tokenizer = choose_tokenizer(self.task.scoring_tokenizer, captions)
        self.assemble(setup.device, **self.settings)
        self.scores.tokenizer = tokenizer

    def build_datasets(self, setup: Setup[PhotoData]) -> dict[str, VLMDataset]:
        model, max_tokens = self.pipeline.to(setup.device), self.settings.get("max_tokens")
        datasets, self.cut_training_texts = vlm_datasets(model, setup.data, max_tokens)
        return datasets

    def generate(self, batch: AnswerBatch) -> list[str]:
        found = generate_answers(self.pipeline.prompter, batch.inputs, self.pipeline.search)
        return [best.text for best, *_ in found]
