"""A storyteller on the weights of a chat model that is already in memory."""

from dataclasses import fields

from tuwen.decoding.search import Search
from tuwen.pretrained.model import PretrainedModel
from tuwen.storytelling.vlm.storyteller import STORY_PROMPT, VLMStoryteller


def as_storyteller(model: PretrainedModel) -> VLMStoryteller:
    """What `tuwen.load(NAME, kind="storyteller")` gives, without a second copy of the network."""
    asked = model.prompted(STORY_PROMPT)
    parts = {field.name: getattr(asked, field.name) for field in fields(PretrainedModel)}
    parts["search"] = Search(**VLMStoryteller.default_search(model.network))
    return VLMStoryteller(**parts)
