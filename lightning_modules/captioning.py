"""The base of every captioner: a backbone, and any decoder that keeps the contract."""

from collections.abc import Iterable, Mapping
from typing import ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from lightning_modules.task_module import TaskModule
from lightning_modules.text_generation import Tokens, ValidationScores, log_cross_entropy, log_loss
from tuwen.captioning.batches import Batch, CaptionDataset, PhotoReader, caption_datasets
from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.evaluation import CaptionEvaluation, label_probabilities
from tuwen.captioning.fine_tuning import copy_weights
from tuwen.captioning.habits import caption_habits
from tuwen.captioning.networks.sentence_memory import Queries, SentenceMemory
from tuwen.captioning.parts import Parts
from tuwen.captioning.scheduled_sampling import with_own_words
from tuwen.captioning.self_critical import SelfCritical
from tuwen.captioning.sentences import fill_memory, training_records
from tuwen.captioning.stages import TaggerSettings, TaggerStage
from tuwen.captioning.task import CaptionTask
from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.decoding.contract import require_contract
from tuwen.decoding.decoder import Decoder, select
from tuwen.errors import require
from tuwen.metrics.gathered import Outcome
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.storage.own_sources import has_own_code
from tuwen.targets import make
from tuwen.text.chinese import language_of
from tuwen.text.corpus import Corpus
from tuwen.text.vocabulary import PAD
from tuwen.training.task import Setup
from tuwen.vision.backbone import frozen_weights
from tuwen.vision.features import Features
from tuwen.vision.regions import RegionBackbone


class CaptioningModule(TaskModule[DecoderCaptioner]):
    """A subclass's `assemble` builds its decoder, and gives it to `use_decoder`."""

    task_type = CaptionTask
    task: CaptionTask
    compilable_layers: ClassVar[tuple[type[nn.Module], ...]] = ()  # of the decoder
    self_critical: SelfCritical | None = None

    def build(self, setup: Setup[PhotoData]) -> None:
        task, data, start = self.task, setup.data, self.task.starting_model()
        captions = [text for record in training_records(data) for text in record.captions]
        text = {"captions": captions, "language": data.language}
        corpus = make("text", task.text, Corpus, vocabulary=start and start.vocabulary, **text)
        backbone = task.build_backbone()
        parts = Parts(backbone, corpus, task.build_memory(backbone, data, start))
        self.assemble(parts, **self.settings)
        self.pipeline.search.steering(corpus.vocabulary, corpus.tokenizer)  # refuses unknown words
        self.scores.tokenizer = choose_tokenizer(task.scoring_tokenizer, captions)
        if start:
            copy_weights(start, self.pipeline, str(task.init_from))

    def use_decoder(self, parts: Parts, decoder: Decoder) -> None:
        self.backbone, self.decoder, self.corpus = parts.backbone, decoder, parts.corpus
        words = self.corpus.vocabulary, self.corpus.tokenizer
        search = self.task.build_search(language_of(self.corpus.vocabulary.words))
        require(
            not (parts.memory and decoder.uses_labels),
            "A tagger cannot label sentences that have no photos. Set model.labels=false.",
        )
        self.memory = parts.memory
        self.pipeline = DecoderCaptioner(self.backbone, decoder, *words, search, memory=self.memory)
        self.scores = ValidationScores(self.task.scoring_tokenizer)

    def restore(self, pipeline: DecoderCaptioner) -> None:
        text = {**self.task.text, "tokenizer": pipeline.tokenizer.name, "grow_vocabulary": False}
        language = language_of(pipeline.vocabulary.words)
        corpus = Corpus([], language, vocabulary=pipeline.vocabulary, **text)
        self.use_decoder(Parts(pipeline.backbone, corpus, pipeline.memory), pipeline.decoder)
        self.pipeline = pipeline  # with its search and its tagger

    def on_restored(self) -> None:
        self.backbone.finetune = any(p.requires_grad for p in self.backbone.parameters())

    def build_datasets(self, setup: Setup[PhotoData]) -> dict[str, CaptionDataset]:
        """Runs the stages: the frozen backbone's features, and the tagger if there is one."""
        data, model = setup.data, self.pipeline.to(setup.device)
        self.check_decoder()
        self.self_critical = self.task.build_self_critical(self.corpus, model.search, data)
        self.cut_training_texts = self.corpus.cut
        if self.memory:
            queries = fill_memory(self.memory, self.backbone, self.task.backbone["name"], data)
            return caption_datasets(data, self.corpus, queries, None)
        require(not data.captions_without_photos, "This model cannot learn from sentences.")
        if isinstance(self.backbone, RegionBackbone):
            self.task.find_regions(model)
            paths = [record.path for own in data.photos_of().values() for record in own]
            self.backbone.preprocessing.require_files().require_all(paths)
        stage = None
        if self.decoder.uses_labels and not model.tagger:
            settings = make("tagger", self.task.tagger, TaggerSettings)
            stage = TaggerStage(settings, self.backbone, self.task.backbone, data)
        records = [record for split in ("train", "val") for record in data.photos_of()[split]]
        photos = PhotoReader(self.backbone.preprocessing)
        if not self.backbone.finetune:
            photos = PhotoReader.cached(self.backbone, records)
        if stage:
            model.tagger = stage.train(setup.device, setup.train_stage)
            self.reports["tagger"] = stage.report()
        labels = {}
        if tagger := model.tagger:  # training reads predicted labels, as prediction must
            known = [stage.probabilities[split] for split in ("train", "val")] if stage else []
            words = tagger.words(torch.cat(known or [label_probabilities(tagger, records)]))
            labels = {record.fingerprint: own for record, own in zip(records, words, strict=True)}
        return caption_datasets(data, self.corpus, photos, labels)

    def check_decoder(self) -> None:
        """Refuses a wrong decoder before any long work. The tests cover tuwen's own."""
        kind = type(self.decoder)
        require(  # a script or a notebook may never load its model again
            "<locals>" not in kind.__qualname__ or kind.__module__ == "__main__",
            f"{kind.__module__}.{kind.__qualname__} is defined inside a function, so the trained "
            "model could not be loaded again. Move the class to the top level of its file.",
        )
        if has_own_code(map(type, [self, *self.decoder.modules()])):
            shape = (self.memory or self.backbone).shape
            require_contract(self.decoder, len(self.corpus.vocabulary), shape)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        features, objective = self.encode(batch), self.self_critical
        if objective and self.current_epoch >= objective.after_epochs:
            return self._self_critical_step(objective, batch, features, batch_index)
        tokens = self.next_tokens(batch, features)
        return log_cross_entropy(self, self.loss(tokens), tokens)

    def encode(self, batch: Batch) -> Features:
        """A batch has the features of a frozen backbone, and the pixels for one that trains."""
        if isinstance(batch.photos, Queries):
            return cast(SentenceMemory, self.memory)(batch.photos)
        return self.pipeline.with_labels(self.backbone.features_of(batch.photos), batch.labels)

    def next_tokens(self, batch: Batch, features: Features) -> Tokens:
        """Teacher forcing: the decoder reads each caption, and predicts each next word."""
        targets = batch.captions[:, 1:]
        words, is_real = batch.captions[:, :-1].masked_fill(targets == PAD, PAD), targets != PAD
        real_targets = targets[is_real]  # which waits for the device, so before it has much to do
        owners = batch.owners.repeat_interleave(is_real.sum(1), output_size=len(real_targets))
        memory = select(self.decoder.prepare(features), batch.owners)
        if self.training and (share := self.task.scheduled_sampling):
            done = self.global_step / self.trainer.estimated_stepping_batches
            words = with_own_words(self.decoder, memory, words, share * done)
        return Tokens(self.decoder(memory, words), real_targets, owners)

    def loss(self, tokens: Tokens) -> Tensor:
        return F.cross_entropy(
            tokens.logits, tokens.targets, label_smoothing=self.task.label_smoothing
        )

    def build_optimizer(self) -> Optimizer:
        return self.optimization.build(self, pretrained=self.backbone.parameters())

    def _self_critical_step(
        self, objective: SelfCritical, batch: Batch, features: Features, batch_index: int
    ) -> Tensor:
        if (self.current_epoch, batch_index) == (objective.after_epochs, 0):
            self.trainer.optimizers[0].state.clear()  # Adam's moments are those of another loss
            self.trainer.callback_metrics.pop("train/accuracy", None)
            if self.trainer.is_global_zero:
                note("Self-critical training starts. Watch train/reward: its loss may be negative.")
        loss, reward = objective.loss(self.decoder, features, batch.captions, batch.owners)
        return log_loss(self, loss, len(batch.names), reward=100 * reward)

    def validation_step(self, batch: Batch, batch_index: int) -> dict[str, list[Outcome]]:
        tokens = self.next_tokens(batch, features := self.encode(batch))
        texts = [best.text for best, *_ in self.pipeline.describe(features)]
        return self.scores.add(batch, texts, tokens)

    def on_validation_epoch_end(self) -> None:
        self.scores.log_to(self)

    def facts(self) -> dict[str, object]:
        evaluations = cast(Mapping[str, CaptionEvaluation], self.evaluations)
        habits = {
            split: caption_habits([each.words for each in found.captions], self.corpus.sentences)
            for split, found in evaluations.items()
        }
        return super().facts() | {"habits": habits}

    def frozen_weights(self) -> Mapping[str, Tensor]:
        return frozen_weights(self.backbone)

    def compilable_parts(self) -> Iterable[nn.Module]:
        own = [part for part in self.decoder.modules() if isinstance(part, self.compilable_layers)]
        return [*([self.backbone.trunk] if self.backbone.finetune else []), *own]
