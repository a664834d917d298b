"""Saving and rebuilding a backbone. One with published weights is stored by name."""

from tuwen.errors import require
from tuwen.storage.files import Json
from tuwen.vision import regions
from tuwen.vision.backbone import Backbone


def describe_backbone(backbone: Backbone) -> Json:
    fingerprint = backbone.weights_fingerprint() if backbone.is_published else None
    return {"settings": backbone.description(), "weights_fingerprint": fingerprint}


def build_backbone(stored: Json, precision: str | None) -> Backbone:
    if stored["settings"]["source"] == regions.SOURCE:
        return regions.RegionBackbone(**stored["settings"])
    backbone = Backbone(**stored["settings"] | ({"precision": precision} if precision else {}))
    require(
        not backbone.is_published
        or stored["weights_fingerprint"] == backbone.weights_fingerprint(),
        f"The published weights of {backbone.name} are no longer those that this model was "
        "trained on. Use the release of the weights, or of their library, that it had.",
    )
    return backbone
