"""What `tuwen serve` was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ModelSettings:
    """How to load the model, and its defaults for a request."""

    model: str
    kind: str | None = None
    device: str = "auto"
    allow_custom_code: bool = False
    precision: str | None = None
    device_map: str | None = None
    prompt: str | None = None
    tiling: bool | None = None
    ignore_prompts: bool = False
    seed: int | None = None
    search: Mapping[str, object] = field(default_factory=dict)
    steps: int | None = None
    guidance: float | None = None
    size: str | None = None


@dataclass(frozen=True)
class Limits:
    batch_size: int = 16
    queue_size: int = 64  # requests that are arriving, waiting or running
    request_megabytes: float = 50
