import pytest
import torch
from helpers import write

from tuwen import UserError
from tuwen.text.content_words import nouns_and_verbs
from tuwen.text.corpus import Corpus
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import END, START, UNKNOWN, Vocabulary
from tuwen.text.word_vectors import embedding_table, train_word2vec


@pytest.mark.parametrize("name", ["thulac", "jieba", "char"])
@pytest.mark.parametrize(
    "text", ["一只狗在玩iPhone 15", "穿T恤的人，在New York喝café", "2个人买了3.5米的Wi-Fi线"]
)
def test_chinese_survives_encoding_and_decoding(name, text):
    corpus = Corpus([text], "zh", name, min_count=1)
    (numbers,) = corpus.encode([text])
    assert corpus.tokenizer.join(corpus.vocabulary.decode(numbers[1:-1])) == text


@pytest.mark.parametrize("name", ["thulac", "jieba", "char"])
def test_chinese_spacing_and_the_full_stop_mean_nothing(name):
    split = Tokenizer(name).split
    assert split("一只 狗\u200b在　玩 iPhone 15 。") == split("一只狗在玩iPhone 15")
    assert split("一只狗在玩iPhone 15")[-2:] == ["iPhone", "15"]


def test_english_words_and_their_joining():
    words = Tokenizer("english").split("A man’s T-shirt doesn't cost 3.50,  or the dog 's!")
    assert words == [
        "a",
        "man",
        "'s",
        "t-shirt",
        "doesn't",
        "cost",
        "3.50",
        "or",
        "the",
        "dog",
        "'s",
    ]
    assert Tokenizer("english").join(words[:4]) == "a man's t-shirt"


@pytest.mark.parametrize(("language", "name"), [("zh", "english"), ("en", "thulac"), ("en", "bpe")])
def test_a_tokenizer_for_another_language_is_refused(language, name):
    with pytest.raises(UserError, match=r"text\.tokenizer"):
        Tokenizer.for_language(language, name)


def test_rare_words_are_unknown_and_text_is_never_a_special_token():
    vocabulary = Vocabulary.from_sentences([["a", "a", "b", "<end>", "<end>"]], min_count=2)
    assert vocabulary.encode(["a", "b", "<end>"]) == [4, UNKNOWN, UNKNOWN]
    with pytest.raises(UserError, match=r"text\.min_count"):
        Vocabulary.from_sentences([["a"]], min_count=2)


def test_a_caption_that_is_cut_does_not_end():
    corpus = Corpus(["a a"], "en", min_count=1, max_words=2)
    assert corpus.encode(["a a", "a a a"]) == [[START, 4, 4, END], [START, 4, 4]]


def test_english_nouns_and_verbs():
    assert nouns_and_verbs(["A brown dog jumps over the fence."], "en") == [
        ["dog", "jumps", "fence"]
    ]


@pytest.mark.parametrize("header", ["2 2\n", ""])
def test_vectors_from_a_file_keep_their_directions(tmp_path, header):
    file = write(tmp_path / "vectors.txt", f"{header}狗 3 3\ncat 3 -3\n")
    table = embedding_table(file, Vocabulary(["cat", "bird", "狗"]), 2)
    assert table[[4, 6]].tolist() == [[1, -1], [1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat 1 2 3\n", "word_size=3"),
        ("dog 1 2\n", "no word"),
        ("cat 1 x\n", "Cannot read"),
        ("", "Cannot read"),
        ("cat 0 0\n", "all zero"),
    ],
)
def test_bad_vector_files(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        embedding_table(write(tmp_path / "vectors.txt", text), Vocabulary(["cat"]), 2)


def test_word2vec_is_rebuilt_only_when_a_caption_changes():
    first = train_word2vec([["a", "dog"]], 4)
    assert train_word2vec([["a", "dog"]], 4) == first != train_word2vec([["a", "cat"]], 4)
    assert torch.isfinite(embedding_table(first, Vocabulary(["dog"]), 4)).all()
