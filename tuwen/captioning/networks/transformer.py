"""The Transformer captioner with VBA and RPA of Lin, Qu and Luo. See docs/transformer.md."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from tuwen.captioning.networks.attention import CrossAttention, sinusoids
from tuwen.captioning.networks.layouts import CaptionMajor
from tuwen.captioning.networks.relative_attention import RelativeSelfAttention
from tuwen.captioning.networks.vision_boosted_attention import VisionBoostedAttention
from tuwen.decoding.decoder import Decoder, Rows, Step
from tuwen.errors import require, require_choice, require_counts, require_fractions
from tuwen.text.vocabulary import PAD
from tuwen.vision.features import Features, FeatureShape, RegionSetShape, absent_regions


class Residual(nn.Module):
    """What surrounds a sublayer: norm(x + f(x)) as in the paper, or x + f(norm(x))."""

    def __init__(self, size: int, dropout: float, norm_first: bool) -> None:
        super().__init__()
        self.norm, self.dropout, self.norm_first = (
            nn.LayerNorm(size),
            nn.Dropout(dropout),
            norm_first,
        )

    def enter(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.norm_first else x

    def leave(self, x: Tensor, update: Tensor) -> Tensor:
        x = x + self.dropout(update)
        return x if self.norm_first else self.norm(x)


class DecoderLayer(nn.Module):
    """Self-attention, VBA if it has that, cross-attention to the photo, and a feed-forward net."""

    def __init__(
        self,
        name: str,
        size: int,
        heads: int,
        feedforward_size: int,
        max_distance: int | None,
        has_vba: bool,
        dropout: float,
        norm_first: bool,
    ) -> None:
        super().__init__()
        self.words = RelativeSelfAttention(size, heads, max_distance)
        self.vba = VisionBoostedAttention(size, heads) if has_vba else None
        self.photo = CrossAttention(size, heads)
        self.feedforward = nn.Sequential(
            nn.Linear(size, feedforward_size), nn.ReLU(), nn.Linear(feedforward_size, size)
        )
        self.around_words, self.around_photo, self.around_feedforward = (
            Residual(size, dropout, norm_first) for _ in range(3)
        )
        self.around_vba = Residual(size, dropout, norm_first) if has_vba else None
        self.words_key, self.vba_key = f"{name}.words", f"{name}.vba"
        self.photo_keys = f"{name}.photo_keys", f"{name}.photo_values"
        self.attached = nn.ModuleDict()

    def attach(self, sublayer: str, module: nn.Module) -> None:
        """Passes a sublayer's output through `module(x, update)`, before its residual connection.

        `sublayer` is `self_attention`, `vba`, `cross_attention` or `feedforward`. `x` is its input
        and `update` its output. The module returns a new update; all are [tokens, hidden_size].
        """
        sublayers = ["self_attention", "cross_attention", "feedforward"] + ["vba"] * bool(self.vba)
        require_choice("This layer's sublayer", sublayer, sublayers)
        require(sublayer not in self.attached, f"This layer's {sublayer} has a module already.")
        self.attached[sublayer] = module

    def prepare(self, regions: Tensor) -> Rows:
        memory = dict(zip(self.photo_keys, self.photo.prepare(regions), strict=True))
        return memory | ({self.vba_key: self.vba.prepare(regions)} if self.vba else {})

    def forward(
        self, x: Tensor, layout: CaptionMajor, memory: Rows, cache: Rows
    ) -> tuple[Tensor, Tensor]:
        """Adds these words to `cache`. Returns them transformed, and in a step their attention."""
        past, absent = cache.get(self.words_key), memory.get("absent")
        entered = self.around_words.enter(x)
        update, cache[self.words_key] = self.words(entered, layout, past)
        x = self.around_words.leave(x, self._after("self_attention", entered, update))
        if self.vba and self.around_vba:
            keys, past = memory[self.vba_key], cache.get(self.vba_key)
            entered = self.around_vba.enter(x)
            update, cache[self.vba_key] = self.vba(entered, layout, keys, past, absent)
            x = self.around_vba.leave(x, self._after("vba", entered, update))
        (k, v), is_step = (memory[name] for name in self.photo_keys), "position" in cache
        entered = self.around_photo.enter(x)
        update, weights = self.photo(entered, layout, k, v, absent, is_step)
        x = self.around_photo.leave(x, self._after("cross_attention", entered, update))
        entered = self.around_feedforward.enter(x)
        update = self._after("feedforward", entered, self.feedforward(entered))
        return self.around_feedforward.leave(x, update), weights

    def _after(self, sublayer: str, x: Tensor, update: Tensor) -> Tensor:
        return self.attached[sublayer](x, update) if sublayer in self.attached else update


class TransformerDecoder(Decoder):
    """A subclass may change its `layers`, each a `DecoderLayer` of the width `hidden_size`."""

    def __init__(
        self,
        vocabulary_size: int,
        shape: FeatureShape,
        positions: str = "relative",
        max_distance: int = 8,
        vba_layers: Sequence[int] | int | str = "last",
        depth: int = 4,
        encoder_depth: int = 4,
        heads: int = 8,
        hidden_size: int = 512,
        feedforward_size: int = 2048,
        dropout: float = 0.1,
        photo_dropout: float = 0.0,
        norm_first: bool = False,
        global_token: bool = False,
    ) -> None:
        super().__init__()
        require_choice("model.positions", positions, ["none", "absolute", "relative"])
        require_counts(depth=depth, heads=heads, max_distance=max_distance)
        require_counts(hidden_size=hidden_size, feedforward_size=feedforward_size)
        require_counts(0, encoder_depth=encoder_depth)
        require_fractions(dropout=dropout, photo_dropout=photo_dropout)
        require(hidden_size % heads == 0, "model.hidden_size must be a multiple of model.heads.")
        self.hidden_size = size = hidden_size
        self.has_absolute_positions = positions == "absolute"

        self.region = nn.Linear(shape.region_size, size)
        is_grid = not isinstance(shape, RegionSetShape)
        self.region_places = (
            nn.Parameter(0.02 * torch.randn(shape.regions, size)) if is_grid else None
        )
        self.whole_photo = nn.Linear(shape.vector_size, size) if global_token else None
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    size, heads, feedforward_size, dropout, batch_first=True, norm_first=norm_first
                )
                for _ in range(encoder_depth)
            ),
            nn.LayerNorm(size) if norm_first else nn.Identity(),
        )
        self.embedding = nn.Embedding(vocabulary_size, size)
        reach = max_distance if positions == "relative" else None
        boosted = _layer_numbers(vba_layers, depth)
        self.layers = nn.ModuleList(
            DecoderLayer(
                str(n), size, heads, feedforward_size, reach, n in boosted, dropout, norm_first
            )
            for n in range(1, depth + 1)
        )
        self.norm = nn.LayerNorm(size) if norm_first else nn.Identity()
        self.dropout, self.photo_dropout = nn.Dropout(dropout), nn.Dropout(photo_dropout)
        self.output = nn.Linear(size, vocabulary_size)

    def prepare(self, features: Features) -> Rows:
        regions, absent = self.region(self.photo_dropout(features.grid)), None
        if self.region_places is None:
            absent = absent_regions(features.grid)
        else:
            regions = regions + self.region_places
        if self.whole_photo:
            whole = self.whole_photo(self.photo_dropout(features.vector))
            regions = torch.cat([regions, whole[:, None]], dim=1)
            absent = None if absent is None else nn.functional.pad(absent, (0, 1))
        *encoder_layers, norm = self.encoder
        for encoder_layer in encoder_layers:
            regions = encoder_layer(regions, src_key_padding_mask=absent)
        regions = norm(regions)  # [photos, regions, hidden_size]
        layers = cast(Sequence[DecoderLayer], self.layers)
        memory = {key: value for layer in layers for key, value in layer.prepare(regions).items()}
        return memory if absent is None else memory | {"absent": absent}

    def forward(self, memory: Rows, words: Tensor) -> Tensor:
        layout = CaptionMajor(words != PAD)
        return self._decode(
            memory, {}, words[words != PAD], layout.places % words.shape[1], layout
        )[0]

    def start(self, memory: Rows) -> Rows:
        photo = next(iter(memory.values()))
        return {"position": photo.new_zeros(len(photo), dtype=torch.long)}

    def step(self, memory: Rows, state: Rows, words: Tensor) -> Step:
        layout = CaptionMajor(torch.ones_like(words, dtype=torch.bool)[:, None], has_padding=False)
        cache = state | {"position": state["position"] + 1}
        logits, weights = self._decode(memory, cache, words, state["position"], layout)
        on_grid = torch.stack(weights).mean((0, 2, 3))[:, : -1 if self.whole_photo else None]
        return Step(logits, cache, nn.functional.normalize(on_grid, p=1, dim=1))

    def _decode(
        self, memory: Rows, cache: Rows, words: Tensor, positions: Tensor, layout: CaptionMajor
    ) -> tuple[Tensor, list[Tensor]]:
        x = self.embedding(words)  # [tokens, hidden_size]
        if self.has_absolute_positions:
            x = x + sinusoids(positions, x.shape[1])
        x, attention = self.dropout(x), []
        for layer in self.layers:
            x, weights = layer(x, layout, memory, cache)
            attention.append(weights)
        return self.output(self.norm(x)), attention


def _layer_numbers(chosen: Sequence[int] | int | str, depth: int) -> Sequence[int]:
    every = range(1, depth + 1)
    named: dict[str, Sequence[int]] = {"none": [], "last": [depth], "all": every}
    listed: Sequence[Any] = chosen if isinstance(chosen, list | tuple) else [chosen]
    numbers = named.get(str(chosen), listed)
    require(
        all(type(number) is int and number in every for number in numbers),
        f"model.vba_layers cannot be {chosen!r}. Give none, last, all, or layers from 1 to "
        f"{depth}, such as 2 or [1,2].",
    )
    return numbers
