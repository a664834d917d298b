"""LoRA on a pretrained vision-language model, for stories. See docs/narrator.md."""

from lightning_modules.lora_module import LoRAModule
from tuwen.data.description import StoryData
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.pretrained.answers import AnswerBatch
from tuwen.storytelling.vlm.batches import AlbumDataset, album_datasets
from tuwen.storytelling.vlm.storyteller import VLMStoryteller
from tuwen.storytelling.vlm.task import VLMStoryTask
from tuwen.training.task import Setup


class StoryLoRA(LoRAModule[VLMStoryteller]):
    """conf/model/story_lora.yaml explains the settings."""

    task_type = VLMStoryTask
    task: VLMStoryTask

    def build(self, setup: Setup[StoryData]) -> None:
        stories = [text for s in self.task.sequences(setup.data)["train"] for text in s.references]
        tokenizer = choose_tokenizer(self.task.scoring_tokenizer, stories, "vist")
        self.assemble(setup.device, **self.settings)
        self.scores.tokenizer = tokenizer

    def build_datasets(self, setup: Setup[StoryData]) -> dict[str, AlbumDataset]:
        task, model = self.task, self.pipeline.to(setup.device)
        splits = task.training_sequences(setup.data), task.sequences(setup.data)["val"]
        self._photo_counts = {sequence.id: len(sequence.photos) for sequence in splits[1]}
        datasets, self.cut_training_texts = album_datasets(
            model, *splits, self.settings.get("max_tokens"), task.prose
        )
        return datasets

    def generate(self, batch: AnswerBatch) -> list[str]:
        """One sample of each sentence, since ranking several would outlast the training."""
        model, counts = self.pipeline, [self._photo_counts[name] for name in batch.names]
        search, albums = model.search.changed(best_of=1), zip(batch.inputs, counts, strict=True)
        return [model.narrate(album, [""] * count, search, seed=0).text for album, count in albums]
