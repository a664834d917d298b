"""Fine-tuning a pretrained vision-language model on stories, as a task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import torch

from tuwen.console import note
from tuwen.data.description import StoryData, require_stories
from tuwen.data.records import SPLITS
from tuwen.data.stories import PhotoSequence, stories_in
from tuwen.errors import require, require_choice
from tuwen.pretrained.task import AdapterTask
from tuwen.storage.model_folder import Stored
from tuwen.storytelling.evaluation import StoryEvaluation, story_evaluator, story_workloads
from tuwen.storytelling.pipeline import Story
from tuwen.storytelling.report import story_card, story_examples, write_story_report
from tuwen.storytelling.vlm.albums import INPUTS
from tuwen.storytelling.vlm.descriptions import Describer
from tuwen.storytelling.vlm.storage import store_adapter
from tuwen.storytelling.vlm.storyteller import VLMStoryteller
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluator
from tuwen.training.monitors import choose_monitor
from tuwen.training.task import Plan


@dataclass(kw_only=True)
class VLMStoryTask(AdapterTask[StoryData, VLMStoryteller, StoryEvaluation]):
    """conf/model/story_lora.yaml explains the settings."""

    inputs: str = "both"
    captioner: str = "everyday"
    prose: bool = True

    data_type, kind = StoryData, "storyteller"
    reads_descriptions = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("inputs", self.inputs, INPUTS)
        Describer(self.captioner, torch.device("cpu"))  # refuses a path before any download

    def require_data(self, data: object) -> None:
        require_stories(data)
        super().require_data(data)

    def with_settings(self, model: VLMStoryteller) -> VLMStoryteller:
        if self.init_from and model.inputs != self.inputs:
            note(f"{self.init_from} read inputs={model.inputs}, and this run reads {self.inputs}.")
        return model.reading(self.inputs, self.captioner)

    def plan(self, data: StoryData, monitor: str) -> Plan:
        require(
            data.descriptions != "people" or self.inputs == "descriptions",
            "data.descriptions=people opens no photo, so it needs inputs=descriptions.",
        )
        training, validation = self.training_sequences(data), self.sequences(data)["val"]
        listed = stories_in([*self.sequences(data)["train"], *data.without_photos])
        if left := len(listed) - len(stories_in(training)):
            lacks = "its file" if self.inputs == "pixels" else "both its file and a description"
            note(f"Of those, {left:,} are left out after all, since a photo lacks {lacks}.")
        references = [sequence.references for sequence in validation]
        return Plan(f"{len(stories_in(training)):,} stories", choose_monitor(monitor, references))

    def sequences(
        self, data: StoryData, splits: Sequence[str] = SPLITS
    ) -> dict[str, list[PhotoSequence]]:
        """They have people's descriptions only if `data.descriptions` asks for those."""
        by_people = data.descriptions == "people"
        return data.stories_of(splits, needs_photos=not by_people, needs_descriptions=by_people)

    def training_sequences(self, data: StoryData) -> list[PhotoSequence]:
        """With people's descriptions, which stand in for the photos that are missing."""
        whole = self.sequences(data)["train"]
        if self.inputs == "pixels":
            return whole
        sequences = data.with_descriptions([*whole, *data.without_photos])
        return [s for s in sequences if all(p.fingerprint or p.captions for p in s.photos)]

    def store(self, model: VLMStoryteller) -> Stored:
        return store_adapter(model)

    def evaluator(
        self, model: VLMStoryteller, data: StoryData, split: str, device: torch.device
    ) -> Evaluator[Story, StoryEvaluation]:
        model, sequences = model.prompted(self.prompt, self.tiling), self.sequences(data, [split])
        return story_evaluator(
            model, sequences[split], data.story_protocol(split), **self.standard_scoring
        )

    def facts(
        self, model: VLMStoryteller, evaluations: Mapping[str, StoryEvaluation]
    ) -> dict[str, object]:
        about = model.prompted(self.prompt, self.tiling).facts() | {"inputs": model.inputs}
        about |= {"captioner": model.describer.name} if model.describer else {}
        cut = {split: found.cut for split, found in evaluations.items()}
        return {"search": asdict(model.search), "base_model": about, "cut": cut}

    write_report, model_card = staticmethod(write_story_report), staticmethod(story_card)
    examples = staticmethod(story_examples)

    def workloads(self, model: VLMStoryteller, evaluation: StoryEvaluation) -> Iterator[Work]:
        """A story from people's descriptions has no photos to time it on."""
        return iter([]) if evaluation.sequences[0].is_described else story_workloads(evaluation)
