"""How what earlier releases stored is read today. Nothing else in tuwen knows an old format."""

# A model folder of format 1 names its kind, and no loader.
LOADERS = {
    "captioner": "tuwen.captioning.storage.LOADER",
    "ensemble": "tuwen.captioning.ensemble.LOADER",
    "storyteller": "tuwen.storytelling.storage.LOADER",
    "painter": "tuwen.painting.storage.LOADER",
}
# The modules whose classes a stored model or config names by an earlier path.
_MOVED = {
    "tuwen.training.self_critical": "tuwen.captioning.self_critical",
    **{
        f"tuwen.networks.{name}": f"tuwen.captioning.networks.{name}"
        for name in ("deep_nic", "dual_attention", "transformer")
    },
}


def current_path(target: str) -> str:
    """Of a class, from any path under which it has been stored."""
    module, dot, name = target.rpartition(".")
    return f"{_MOVED.get(module, module)}{dot}{name}"
