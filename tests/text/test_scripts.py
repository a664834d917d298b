"""Tokenisers on scripts other than Latin."""

import pytest

from tuwen import UserError
from tuwen.metrics.captions import score_captions
from tuwen.text.corpus import Corpus


@pytest.mark.parametrize("text", ["सफेद दीवार पर लाल गोला", "රතු බෝලයක් තියෙනවා", "كَلْب أَسْوَد"])
def test_no_mark_of_any_script_is_dropped(text):
    assert Corpus([text], "en", min_count=1).sentences == [text.split()]
    assert score_captions({"a": [text]}, {"a": text}, meteor=False).candidate_tokens == [text]


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [("สุนัขวิ่งบนหญ้า", "auto"), ("犬が芝生を走っている", "auto"), ("一只狗在草地上跑", "space")],
)
def test_a_script_without_spaces_needs_a_tokenizer_that_cuts_it(text, tokenizer):
    with pytest.raises(UserError, match="to char"):
        score_captions({"a": [text]}, {"a": text}, tokenizer, meteor=False)
    assert score_captions({"a": [text]}, {"a": text}, "char", False).candidate_tokens == [
        " ".join(text)
    ]
