"""What holds for any text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuwen.text.tokenizers import Tokenizer

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@seeded
@given(text=st.text("一只狗在跑 aB1é，。\u200b\n-'s", max_size=20))
@pytest.mark.parametrize("name", ["english", "char", "jieba", "space"])
def test_cutting_and_joining_lose_no_letter(name, text):
    def letters(text):
        return [character for character in text.lower() if character.isalnum()]

    words = Tokenizer(name).split(text)
    assert all(word.split() == [word] for word in words)
    assert letters(Tokenizer(name).join(words)) == letters(text)
