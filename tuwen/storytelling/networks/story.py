"""Li, Jiang, Long, Ning, Peng and Wang: scene graphs and concepts into BART. See docs/story.md."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.errors import require_counts
from tuwen.storytelling.networks.bart import PAD, add_lora, build_bart
from tuwen.storytelling.networks.own_photo import mask_by_token
from tuwen.targets import Settings

BLANK, MARK, VISUAL, CONCEPT, EXPANSION = range(5)  # the kinds of input


class StoryInputs(NamedTuple):
    """Marks, vectors and concepts are each listed in the order in which `kinds` has them."""

    kinds: Tensor  # [stories, length]
    places: Tensor  # [stories, length]: the photo's place in its story
    marks: Tensor  # BART's tokens that open a story, and close each photo and the story
    vectors: Tensor  # [regions of all photos, size]
    edges: Tensor  # [2, relations]: rows of `vectors`
    predicates: Tensor  # [relations]
    concept_pieces: Tensor  # each concept's tokens, or its one number
    concept_starts: Tensor  # [concepts]: where each starts in `concept_pieces`
    seeds: Tensor  # [stories]: sampling seeds from the content, so that stories differ


class StoryNetwork(nn.Module):
    def __init__(
        self,
        bart: str | None,
        bart_sizes: Settings,
        freeze: Sequence[str],
        max_photos: int,
        region_size: int | None,  # None: concepts alone
        predicates: int | None,  # None: no graph convolution
        concept_words: int | None,  # None: BART's own token embeddings
        concept_size: int = 512,
        graph_size: int = 2048,
        graph_depth: int = 2,
        lora_rank: int = 0,
        separator: int | None = None,  # if given, a sentence attends to its own photo alone
    ) -> None:
        super().__init__()
        require_counts(concept_size=concept_size, graph_size=graph_size, graph_depth=graph_depth)
        self.bart, self.max_photos = build_bart(bart, bart_sizes, freeze), max_photos
        self.separator = separator
        if lora_rank:
            add_lora(self.bart, lora_rank)
        width = self.bart.config.d_model
        self.place, self.kind = nn.Embedding(max_photos, width), nn.Embedding(EXPANSION + 1, width)
        self.region = self.graph = self.region_output = self.concept = self.concept_output = None
        if region_size:
            self.region = nn.Sequential(
                nn.LayerNorm(region_size), nn.Linear(region_size, graph_size)
            )
            self.region_output = self._projection(graph_size)
        if predicates:
            # Here, since torch_geometric is slow to import.
            from tuwen.storytelling.networks.graph_convolution import SceneGraphConvolution

            self.graph = SceneGraphConvolution(graph_size, predicates, graph_depth)
        if concept_words:
            self.concept = nn.Embedding(concept_words, concept_size)
            self.concept_output = self._projection(concept_size)
        for embedding in (self.place, self.kind):  # small, so that BART starts as it was trained
            nn.init.normal_(embedding.weight, std=0.01)

    def _projection(self, size: int) -> nn.Linear:
        """Its outputs start as large as BART's token embeddings."""
        tokens = self.bart.get_input_embeddings().weight
        layer = nn.Linear(size, tokens.shape[1], bias=False)
        nn.init.normal_(layer.weight, std=tokens.detach().std().item() / size**0.5)
        return layer

    def embed(self, inputs: StoryInputs) -> Tensor:
        """What BART's encoder reads: [stories, length, width]."""
        kinds, tokens = inputs.kinds, self.bart.get_input_embeddings().weight
        x = self.place(inputs.places) + self.kind(kinds)
        x[kinds == MARK] += F.embedding(inputs.marks, tokens)
        if self.region and self.region_output and len(inputs.vectors):
            nodes = self.region(inputs.vectors).float()
            nodes = self.graph(nodes, inputs.edges, inputs.predicates) if self.graph else nodes
            x[kinds == VISUAL] += self.region_output(nodes)
        table = self.concept.weight if self.concept else tokens
        concepts = F.embedding_bag(inputs.concept_pieces, table, inputs.concept_starts, mode="mean")
        x[kinds >= CONCEPT] += self.concept_output(concepts) if self.concept_output else concepts
        return x

    def encode(self, inputs: StoryInputs) -> tuple[Tensor, Tensor]:
        """The encoder's states and their attention mask, for each story or for each sentence."""
        is_real = inputs.kinds != BLANK
        encoded = self.bart.model.encoder(inputs_embeds=self.embed(inputs), attention_mask=is_real)
        if self.separator is None:
            return encoded.last_hidden_state, is_real
        sentences = torch.arange(self.max_photos + 1, device=is_real.device)[:, None]
        is_own = (inputs.places[:, None] == sentences) & is_real[:, None]
        return encoded.last_hidden_state, is_own | (inputs.kinds == MARK)[:, None]

    def forward(self, memory: Tensor, is_real: Tensor, stories: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and targets for the real tokens only, since the output layer is the largest."""
        if self.separator is not None:
            is_real = mask_by_token(is_real, stories[:, :-1], self.separator)
        hidden = self.bart.model.decoder(
            input_ids=stories[:, :-1],
            encoder_hidden_states=memory,
            encoder_attention_mask=is_real,
            use_cache=False,
        ).last_hidden_state
        targets = stories[:, 2:]  # after the EOS and BOS that start every story
        logits = self.bart.lm_head(hidden[:, 1:][targets != PAD]) + self.bart.final_logits_bias
        return logits, targets[targets != PAD]

    def trained_weights(self) -> dict[str, Tensor]:
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}

    def frozen_weights(self) -> dict[str, Tensor]:
        return {name: p.detach() for name, p in self.named_parameters() if not p.requires_grad}
