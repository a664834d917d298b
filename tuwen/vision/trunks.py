"""Each library's image networks behind one interface: pixels -> (global vector, feature map).

A trunk's `architecture` is the JSON that rebuilds it, untrained, with no download.
"""

import inspect
import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from tuwen.errors import UserError, require, require_choice, suggestion
from tuwen.storage.files import Json
from tuwen.storage.hub import quiet_transformers
from tuwen.storage.model_hub import announce_download
from tuwen.storage.weight_files import read_weights
from tuwen.vision.pooling import GridPool

if TYPE_CHECKING:
    from transformers import PretrainedConfig


class Trunk(nn.Module):
    network: nn.Module
    image_size: int
    mean: Sequence[float] = (0.5, 0.5, 0.5)
    std: Sequence[float] = (0.5, 0.5, 0.5)
    architecture: Json | None = None


def _tokens_to_map(tokens: Tensor) -> Tensor:
    side = math.isqrt(tokens.shape[1])  # class and register tokens come first, and are few
    return tokens[:, -side * side :].mT.unflatten(2, (side, side))  # [photos, size, side, side]


class TorchvisionTrunk(Trunk):
    """The layers before `avgpool`. AlexNet's and VGG's global vector is their last hidden layer."""

    def __init__(
        self, name: str, pretrained: bool, weights: Path | None, architecture: Json | None
    ) -> None:
        super().__init__()
        from torchvision import models

        (name, _, version), known = name.partition("."), models.list_models(models)
        require(name in known, f"torchvision has no model {name!r}.{suggestion(name, known)}")
        versions = models.get_model_weights(name).__members__
        require_choice(f"The weights of {name}", version.upper() or "DEFAULT", versions)
        published = versions[version.upper() or "DEFAULT"]
        is_inception = name in ("inception_v3", "googlenet")
        model = models.get_model(
            name,
            weights=published if pretrained and not weights else None,
            **({"init_weights": False} if is_inception else {}),
        )
        if weights:
            model.load_state_dict(read_weights(weights))
        require(hasattr(model, "avgpool"), f"Use backbone.source=timm for {name}.")

        layers = takewhile(lambda layer: layer[0] != "avgpool", model.named_children())
        self.network = nn.Sequential(
            OrderedDict((key, layer) for key, layer in layers if not key.lower().startswith("aux"))
        )
        self.pool = nn.Sequential(model.avgpool, nn.Flatten())
        if isinstance(model, models.AlexNet | models.VGG):
            self.pool[0] = GridPool(model.avgpool.output_size[0])
            self.pool.extend(model.classifier[:-1])

        transforms = published.transforms()
        self.image_size = transforms.crop_size[0]
        if not is_inception:  # their forward() would rescale to the mean and deviation of 0.5
            self.mean, self.std = transforms.mean, transforms.std

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        feature_map = self.network(pixels)
        return self.pool(feature_map), feature_map


class TimmTrunk(Trunk):
    network: Any

    def __init__(
        self, name: str, pretrained: bool, weights: Path | None, architecture: Json | None
    ) -> None:
        super().__init__()
        import timm

        self.network = timm.create_model(
            name.removeprefix("timm/"),
            pretrained=pretrained or bool(weights),
            pretrained_cfg_overlay={"file": str(weights)} if weights else None,
            num_classes=0,
        )
        published = self.network.pretrained_cfg
        self.image_size = published["input_size"][-1]
        self.mean, self.std = published["mean"], published["std"]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.network.forward_features(pixels)
        vector = self.network.forward_head(hidden, pre_logits=True)
        if hidden.ndim == 3:
            return vector, _tokens_to_map(hidden)
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return vector, hidden.permute(0, 3, 1, 2) if channels_last else hidden


class TransformersTrunk(Trunk):
    def __init__(
        self, name: str, pretrained: bool, weights: Path | None, architecture: Json | None
    ) -> None:
        super().__init__()
        from transformers import AutoConfig, AutoImageProcessor, AutoModel

        if weights:
            raise UserError("For transformers, give the model's folder as backbone.name instead.")
        quiet_transformers()
        if not architecture:
            _require_image_encoder(name, AutoConfig.from_pretrained(name, trust_remote_code=False))
        if architecture:
            model = AutoModel.from_config(AutoConfig.for_model(**architecture))
        elif pretrained:
            announce_download(name)
            model = AutoModel.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
        else:
            model = AutoModel.from_config(AutoConfig.from_pretrained(name, trust_remote_code=False))
        network = getattr(model, "vision_model", model)
        if hasattr(getattr(network, "pooler", None), "dense"):
            network.pooler = None  # ViT's checkpoints leave this layer untrained
        self.network = network
        self.architecture = network.config.to_dict() | {"_name_or_path": ""}

        if not architecture:  # a stored model brings its own preprocessing
            processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            crops = getattr(processor, "do_center_crop", False)
            size = dict(processor.crop_size if crops else processor.size)
            self.image_size = size.get("height") or size["shortest_edge"]
            self.mean, self.std = processor.image_mean, processor.image_std

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(pixel_values=pixels)
        hidden, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        vector = hidden[:, 0] if pooled is None else pooled.flatten(1)
        return vector, _tokens_to_map(hidden) if hidden.ndim == 3 else hidden


def _require_image_encoder(name: str, config: "PretrainedConfig") -> None:
    """Checks the config, so that a wrong model is refused before its weights are downloaded."""
    from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, MODEL_MAPPING

    kinds = MODEL_MAPPING[type(config)]
    has_encoder = config.model_type in ("blip", "blip-2", "instructblip")  # usable alone
    about = f"{name} is a {config.model_type} model"
    require(
        type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or has_encoder,
        f"{about}, a whole captioner and no backbone. Use it with `tuwen caption {name}`, or "
        f"experiment=vlm_lora model.base={name}.",
    )
    forward = inspect.signature((kinds[0] if isinstance(kinds, tuple) else kinds).forward)
    require(
        "pixel_values" in forward.parameters,
        f"{about}, which does not read photos. Choose one such as facebook/dinov2-small.",
    )


class TinyTrunk(Trunk):
    """Four convolutions with no published weights, for the demo's shapes."""

    image_size = 48

    def __init__(
        self, name: str, pretrained: bool, weights: Path | None, architecture: Json | None
    ) -> None:
        super().__init__()
        require_choice("backbone.name", name, ["tiny_cnn"])
        require(not pretrained, "tiny_cnn has no published weights. Set backbone.pretrained=false.")
        self.network = nn.Sequential()
        channels, strides = [3, 16, 32, 64, 96], [2, 2, 2, 1]
        for (before, after), stride in zip(pairwise(channels), strides, strict=True):
            convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
            self.network.append(nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU()))
        if weights:
            self.network.load_state_dict(read_weights(weights))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        feature_map = self.network(pixels)
        upper, lower = feature_map.chunk(2, dim=2)  # pooled separately, to keep vertical position
        return torch.cat([upper.amax((2, 3)), lower.amax((2, 3))], dim=1), feature_map


TRUNKS: dict[str, Callable[[str, bool, Path | None, Json | None], Trunk]] = {
    "torchvision": TorchvisionTrunk,
    "timm": TimmTrunk,
    "transformers": TransformersTrunk,
    "tuwen": TinyTrunk,
}
