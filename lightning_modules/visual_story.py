"""Visual storytelling with scene graphs, a knowledge graph and BART. See docs/story.md.

Scenes and concepts come from cached stages; what trains here is the graph convolution and BART.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from lightning_modules.task_module import TaskModule
from lightning_modules.text_generation import Tokens, ValidationScores, log_cross_entropy
from tuwen.data.description import StoryData
from tuwen.data.records import SPLITS
from tuwen.data.stories import join_sentences, stories_in
from tuwen.decoding.search import Search
from tuwen.errors import require, require_choice, require_counts
from tuwen.metrics.gathered import Outcome
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.storytelling.bart_storyteller import BartStoryteller, encode_sequences
from tuwen.storytelling.batches import StoryBatch, StoryDataset, count_cut, story_datasets
from tuwen.storytelling.inputs import InputBuilder
from tuwen.storytelling.knowledge.text_concepts import TextConcepts
from tuwen.storytelling.networks.bart import PAD, StoryTokens, build_bart
from tuwen.storytelling.networks.story import StoryNetwork
from tuwen.storytelling.scene import Scene
from tuwen.storytelling.task import StoryTask
from tuwen.targets import Settings, make
from tuwen.training.seeds import seed_all
from tuwen.training.task import Setup
from tuwen.vision.vectors import Vectors


class VisualStory(TaskModule[BartStoryteller]):
    """conf/model/visual_story.yaml explains the settings."""

    task_type = StoryTask
    task: StoryTask
    _encoded: tuple[list[list[Scene]], Vectors] | None = None  # kept for `build_datasets`

    def build(self, setup: Setup[StoryData]) -> None:
        self.assemble(setup, **self.settings)

    def assemble(
        self,
        setup: Setup[StoryData],
        bart: str | None = "facebook/bart-base",
        bart_sizes: Settings | None = None,
        freeze: Sequence[str] = (),
        lora_rank: int = 0,
        own_photo: bool = False,
        concept_embedding: str = "own",
        bart_lr_scale: float = 0.1,  # which `build_optimizer` reads, here or under `module`
        module: Settings | None = None,
        **sizes: int,
    ) -> None:
        task, data = self.task, setup.data
        require_choice("model.concept_embedding", concept_embedding, ["own", "bart"])
        for name in module or {}:
            require_choice("A setting under model.module", name, ["_target_", "bart_lr_scale"])
        require_counts(**sizes)
        require_counts(0, **{"model.lora_rank": lora_rank})
        require(bart or not lora_rank, "model.lora_rank needs a pretrained model.bart.")
        require(
            not Path(str(bart)).is_absolute(), "model.bart is stored, so it must be a hub name."
        )
        sequences = task.sequences(data)
        training = [*sequences["train"], *data.without_photos]
        sentences = [text for story in stories_in(training) for text in story]
        tokenizer = choose_tokenizer(task.scoring_tokenizer, sentences, "vist")
        search, knowledge = make("search", task.search, Search), task.knowledge_graph(data)
        tokens = StoryTokens.pretrained(bart) if bart else StoryTokens.trained_on(sentences)
        bart_sizes, max_photos = {**(bart_sizes or {})}, max(len(s.photos) for s in training)
        task.require_positions(build_bart(bart, bart_sizes, freeze), search, max_photos)

        # The stages come first, since the network's sizes depend on what the photos show.
        perception, reports = task.perception(setup, sentences)
        self.reports |= reports
        train_and_val = [*sequences["train"], *sequences["val"]]
        self._encoded = encode_sequences(train_and_val, perception, knowledge)
        scenes = [scene for each in self._encoded[0][: len(sequences["train"])] for scene in each]
        predicates = sorted({relation.predicate for s in scenes for relation in s.relations})
        concepts = {word for scene in scenes for word in (*scene.concepts, *scene.expansions)}
        if perception.tagger and (text_only := stories_in(data.without_photos)):
            concepts |= {*perception.tagger.words, *(knowledge.reachable() if knowledge else ())}
            self.reports["text_only"] = {"stories": len(text_only), **asdict(task.concept_noise)}
        words = sorted(concepts) if concept_embedding == "own" and concepts else None

        if not bart:
            bart_sizes["vocab_size"] = tokens.tokenizer.get_vocab_size()
        arguments: dict[str, object] = {
            "bart": bart,
            "bart_sizes": bart_sizes,
            "freeze": list(freeze),
            "lora_rank": lora_rank,
            "separator": tokens.separator if own_photo else None,
            "max_photos": max_photos,
            "region_size": perception.backbone and perception.backbone.shape.vector_size,
            "predicates": 1 + len(predicates) if task.visual == "graph" else None,
            "concept_words": 1 + len(words) if words else None,
            **sizes,
        }
        seed_all(task.seed)
        inputs = InputBuilder(tokens, task.visual, predicates, words)
        network = make("model", arguments, StoryNetwork)
        self.restore(
            BartStoryteller(
                perception, knowledge, inputs, network, arguments, search, prose=task.prose
            )
        )
        self.scores.tokenizer = tokenizer

    def restore(self, pipeline: BartStoryteller) -> None:
        self.pipeline, self.network = pipeline, pipeline.network
        self.scores = ValidationScores(self.task.scoring_tokenizer)

    def build_datasets(self, setup: Setup[StoryData]) -> dict[str, StoryDataset]:
        task, data, model = self.task, setup.data, self.pipeline
        sources = model.perception.sources
        sequences = data.stories_of(SPLITS, sources.needs_photos, sources.needs_descriptions)
        train_and_val, encoded = [*sequences["train"], *sequences["val"]], self._encoded
        self._encoded = None
        encoded = encoded or encode_sequences(
            train_and_val, task.with_files(model, data).perception, model.knowledge
        )
        limits = self.network.max_photos, task.max_words
        datasets = story_datasets(train_and_val, *encoded, model.build_inputs, *limits)
        if data.without_photos and (tagger := model.perception.tagger):
            count = task.concept_settings.per_photo
            source = TextConcepts(tagger, model.knowledge, count, task.concept_noise)
            datasets["train"].add_text_only(data.without_photos, source, task.max_words)
        training = [*sequences["train"], *data.without_photos]
        self.cut_training_texts = count_cut(training, model.build_inputs.tokens, task.max_words)
        return datasets

    def training_step(self, batch: StoryBatch, batch_index: int) -> Tensor:
        tokens = self.next_tokens(batch)
        loss = F.cross_entropy(
            tokens.logits, tokens.targets, label_smoothing=self.task.label_smoothing
        )
        return log_cross_entropy(self, loss, tokens)

    def next_tokens(self, batch: StoryBatch) -> Tokens:
        memory, is_real = self.network.encode(batch.inputs)
        logits, targets = self.network(memory[batch.owners], is_real[batch.owners], batch.stories)
        lengths = (batch.stories[:, 2:] != PAD).sum(1)
        owners = batch.owners.repeat_interleave(lengths, output_size=len(targets))
        return Tokens(logits, targets, owners)

    def build_optimizer(self) -> Optimizer:
        """BART's learning rate is scaled; its adapters and the new layers get the full rate."""
        scale = {**self.settings.get("module", {}), **self.settings}.get("bart_lr_scale", 0.1)
        weights = self.network.bart.named_parameters()
        pretrained = [weight for name, weight in weights if "lora_" not in name]
        return replace(self.optimization, pretrained_lr_scale=scale).build(self, pretrained)

    def validation_step(self, batch: StoryBatch, batch_index: int) -> dict[str, list[Outcome]]:
        tokens = self.next_tokens(batch)
        texts = [join_sentences(story) for story in self.pipeline.generate(batch.inputs)]
        return self.scores.add(batch, texts, tokens)

    def on_validation_epoch_end(self) -> None:
        self.scores.log_to(self)

    def compilable_parts(self) -> Iterable[nn.Module]:
        return [*self.network.bart.get_encoder().layers, *self.network.bart.get_decoder().layers]

    def frozen_weights(self) -> Mapping[str, Tensor]:
        weights = self.network.state_dict(prefix="network.", keep_vars=True)
        return {
            name: weight
            for name, weight in weights.items()
            if isinstance(weight, nn.Parameter) and not weight.requires_grad
        }
