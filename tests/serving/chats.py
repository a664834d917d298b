"""Requests as OpenAI's clients send them."""

from base64 import b64encode

from helpers import PROJECT

STORED = PROJECT / "tests/fixtures/format_1"
CAPTIONER, STORYTELLER, PAINTER = (STORED / name for name in ("deep_nic", "story", "gan"))


def data_url(photo):
    content = photo if isinstance(photo, bytes) else photo.read_bytes()
    return f"data:image/jpeg;base64,{b64encode(content).decode()}"


def messages(*photos, text=None, **image):
    urls = [photo if isinstance(photo, str) else data_url(photo) for photo in photos]
    parts = [{"type": "image_url", "image_url": {"url": url, **image}} for url in urls]
    return [{"role": "user", "content": [{"type": "text", "text": text}] * bool(text) + parts}]
