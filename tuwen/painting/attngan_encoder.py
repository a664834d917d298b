"""AttnGAN's published DAMSM text encoders (Xu et al. 2018), which DF-GAN trains with too."""

from pathlib import Path

import torch

from tuwen.errors import as_config_error, require
from tuwen.painting.networks.text_encoders import LSTMTextEncoder
from tuwen.storage.pickles import read_plain_pickle
from tuwen.storage.weight_files import read_weights
from tuwen.text.vocabulary import SPECIAL_TOKENS


def read_attngan_encoder(file: Path, vocabulary: Path, max_words: int) -> LSTMTextEncoder:
    """From text_encoder200.pth or its like, and the captions.pickle that numbers its words."""
    weights, words = read_weights(file), _read_words(vocabulary)
    require(
        {"encoder.weight", "rnn.weight_hh_l0_reverse"} <= weights.keys(),
        f"{file} is not a DAMSM text encoder, such as text_encoder200.pth.",
    )
    table = weights.pop("encoder.weight")[1:]  # its first word only pads
    require(
        len(table) == len(words),
        f"{file} knows {len(table):,} words, and {vocabulary} has {len(words):,}. Give the "
        "captions.pickle that was published with it: one that is made anew has other numbers.",
    )
    sizes = table.shape[1], 2 * weights["rnn.weight_hh_l0"].shape[1]
    encoder = LSTMTextEncoder(words, "english", max_words, *sizes, reads_as_attngan=True)
    state = {name.replace("rnn.", "lstm."): weight for name, weight in weights.items()}
    state["embedding.weight"] = torch.cat([table.new_zeros(len(SPECIAL_TOKENS), sizes[0]), table])
    with as_config_error("text_encoder", also=(RuntimeError,)):
        encoder.load_state_dict(state)
    return encoder


def _read_words(path: Path) -> list[str]:
    match read_plain_pickle(path):
        case [_, _, dict(by_number), _]:
            words = [by_number.get(number) for number in range(1, len(by_number))]
        case _:
            words = []
    require(
        words and all(isinstance(word, str) for word in words),
        f"{path} is not AttnGAN's captions.pickle, which holds the captions and their words.",
    )
    return [str(word) for word in words]
