"""How often a zero-shot SigLIP names the colour of bird that a painter was asked for.

python benchmarks/colours.py MODEL [--chinese] [--count 20] [--sheet FILE]
"""

import argparse

import torch

import tuwen
from tuwen.metrics.picture_networks import BackboneNetwork
from tuwen.reports.contact_sheet import contact_sheet
from tuwen.vision.backbone import Backbone
from tuwen.vision.text_matching import embed_texts

COLOURS, SIGLIP = ["red", "yellow", "blue", "black", "white"], "google/siglip-base-patch16-224"
CHINESE = [f"一只{colour}色的小鸟" for colour in "红黄蓝黑白"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--chinese", action="store_true", help="ask in Chinese")
    parser.add_argument("--count", type=int, default=20, help="pictures of each colour")
    parser.add_argument("--sheet", help="a file for those pictures")
    options = parser.parse_args()
    prompts = [f"a {colour} bird" for colour in COLOURS]
    painter = tuwen.load(options.model, "cpu", kind="painter")  # each colour gets the same seeds
    asked = CHINESE if options.chinese else prompts
    pictures = [each for prompt in asked for each in painter.draw(prompt, count=options.count)]

    network = BackboneNetwork("", Backbone("transformers", SIGLIP, grid_size=1))
    labels, key = [f"a photo of {text}." for text in prompts], network.protocol["network_weights"]
    likeness = network.features(pictures) @ embed_texts(SIGLIP, labels, key, torch.device("cpu")).T
    named = likeness.argmax(1).view(len(COLOURS), options.count)
    for number, colour in enumerate(COLOURS):
        print(f"{colour}: {int((named[number] == number).sum())} of {options.count}")
    if options.sheet:
        contact_sheet(pictures, [""] * len(pictures), options.count).save(options.sheet)


if __name__ == "__main__":
    main()
