"""The feature networks for FID and KID. Each names its own two distances."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2.functional import pil_to_tensor

from tuwen.errors import UserError, first_line, require, require_choice
from tuwen.hardware import CPU_BATCH_SIZE, inference_batch_size
from tuwen.storage.row_cache import cached_rows
from tuwen.storage.stages import weights_fingerprint
from tuwen.targets import Settings
from tuwen.vision.backbone import Backbone

BACKBONES: dict[str, Settings] = {
    "dinov2": {"source": "transformers", "name": "facebook/dinov2-small"},
    "tiny": {"source": "tuwen", "name": "tiny_cnn", "pretrained": False},  # for the demo
}


class PictureNetwork(ABC):
    frechet: str  # the names of its two distances
    kernel: str
    size: int  # of the features that are compared
    classes = 0  # the number of logits appended to those features
    batch_size = CPU_BATCH_SIZE
    protocol: dict[str, str]

    @abstractmethod
    def _encode(self, pictures: Sequence[Image.Image]) -> Tensor: ...

    def features(self, pictures: Iterable[Image.Image]) -> Tensor:
        return torch.cat(list(self._stream(pictures)))

    def cached_features(
        self, keys: Sequence[str], load: Callable[[str], Image.Image], view: object = None
    ) -> Tensor:
        """`view` is whatever else decides the picture that `load` gives for a key."""
        rows = cached_rows(
            "picture-features",
            [self.protocol, view],
            "float32",
            (self.size + self.classes,),
            keys,
            lambda missing: (
                r for batch in self._stream(map(load, missing)) for r in batch.numpy()
            ),
            f"Running {self.protocol['network']} over",
            batch_size=self.batch_size,
        )
        return torch.from_numpy(rows.read(keys))

    def _stream(self, pictures: Iterable[Image.Image]) -> Iterator[Tensor]:
        remaining = iter(pictures)
        while batch := list(islice(remaining, self.batch_size)):
            yield self._encode(batch).cpu()


class Inception(PictureNetwork):
    """The 2015 TensorFlow network, with TensorFlow's resizing, on which FID is defined."""

    frechet, kernel, size, classes = "fid", "kid", 2048, 1008

    def __init__(self, weights: str | Path | None, device: torch.device) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        file = str(Path(weights).expanduser()) if weights else None
        try:
            if file:  # torch-fidelity would run whatever code the file names
                torch.load(file, "cpu", weights_only=True)
            network = FeatureExtractorInceptionV3("inception", ["2048", "logits_unbiased"], file)
        except Exception as error:  # from the download, the unpickler or the layers' names
            raise UserError(
                f"Cannot load {file or 'the Inception weights'} for FID: {first_line(error)}\n"
                "Give torch-fidelity's weights-inception-2015-12-05-6726825d.pth as "
                "scoring.weights=FILE, or measure in another network with scoring.network=dinov2 "
                "(--weights and --network in `tuwen score`)."
            ) from None
        self.network, self.device = network.to(device), device
        self.batch_size = inference_batch_size(device)
        fingerprint = weights_fingerprint(network.state_dict().values())
        self.protocol = {"network": "Inception v3 (2015)", "network_weights": fingerprint}

    @torch.no_grad()
    def _encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        same_size = (
            torch.stack([*map(pil_to_tensor, g)]) for _, g in groupby(pictures, lambda p: p.size)
        )
        with torch.autocast(self.device.type, enabled=False):
            return torch.cat([torch.cat(self.network(x.to(self.device)), dim=1) for x in same_size])


class BackboneNetwork(PictureNetwork):
    def __init__(self, title: str, backbone: Backbone) -> None:
        self.frechet, self.kernel, self.backbone = f"fd_{title}", f"kd_{title}", backbone
        self.size = backbone.shape.vector_size
        self.batch_size = inference_batch_size(backbone.device)
        self.protocol = {
            "network": backbone.name,
            "network_weights": backbone.weights_fingerprint(),
            "network_precision": "bfloat16" if backbone.uses_bfloat16 else "float32",
        }

    def _encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        pixels = torch.stack([*map(self.backbone.preprocessing, pictures)])
        return self.backbone.encode(pixels).vector


def picture_network(name: str, weights: str | Path | None, device: torch.device) -> PictureNetwork:
    require_choice("scoring.network", name, ["inception", *BACKBONES])
    if name == "inception":
        return Inception(weights, device)
    require(not weights, f"A file of weights is for the network inception, not {name}.")
    return BackboneNetwork(name, Backbone(**BACKBONES[name], grid_size=1).to(device))
