"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option
from typer.models import OptionInfo

from tuwen.errors import require

Model = Annotated[  # a str, since Path drops the ./ that distinguishes a folder from a hub id
    str,
    Argument(
        help="A run's folder, its model/, a hub id, or everyday, en, zh, narrator, vist or birds.",
        path_type=str,
    ),
]
ConfigDir = Annotated[Path | None, Option(help="A folder of your own configs, as in training.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, mps, ...")]
AllowCustomCode = Annotated[
    bool, Option("--allow-custom-code", help="Let the model import classes from outside tuwen.")
]
Precision = Annotated[
    str | None,
    Option(
        help="For the frozen network: float32 or bfloat16; for a diffusers pipeline, also "
        "float16; for a vision-language model, also float16, 4bit or int8."
    ),
]
DeviceMap = Annotated[
    str | None,
    Option(
        help="For a vision-language model: spread it over the GPUs. auto, balanced, "
        "balanced_low_0 or sequential, as in transformers."
    ),
]
Concepts = Annotated[Path | None, Option(help="For a storyteller: JSON of each photo's concepts.")]
Graphs = Annotated[Path | None, Option(help="For a storyteller: JSON of each photo's scene graph.")]
Regions = Annotated[
    Path | None, Option(help="For a model of ready-made region features: their file or folder.")
]
Prompt = Annotated[str | None, Option(help="For a vision-language model: its prompt.")]
Tiling = Annotated[
    bool | None, Option(help="For a vision-language model: split a photo into tiles.")
]
Tokenizer = Annotated[
    str, Option(help="english, thulac, jieba, char, space or vist; auto goes by the texts.")
]
Subset = Annotated[bool, Option("--subset", help="Score only photos with a candidate.")]
Seed = Annotated[int | None, Option(min=0, max=2**32 - 1, help="The random seed for sampling.")]
Fields = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME",
        help="The file's field for image, caption, id, keep, drop or ignore; repeat it for more.",
    ),
]
Like = Annotated[
    Path | None, Option(help="A painter's run, whose data, scoring and picture size to take.")
]

_SAMPLING_PANEL = "For a diffusers pipeline (by default its own)"
Steps = Annotated[int | None, Option(help="Denoising steps.", rich_help_panel=_SAMPLING_PANEL)]
Guidance = Annotated[
    float | None, Option(help="The guidance scale.", rich_help_panel=_SAMPLING_PANEL)
]
Size = Annotated[
    str | None, Option(help="To draw at, such as 512 or 768x512.", rich_help_panel=_SAMPLING_PANEL)
]

_SEARCH_PANEL = "Search (by default the model's own)"


def _search(help: str) -> OptionInfo:
    return Option(help=help, rich_help_panel=_SEARCH_PANEL)


BeamSize = Annotated[int | None, _search("1 is greedy.")]
NBest = Annotated[int | None, _search("Captions for each photo.")]
LengthPenalty = Annotated[float | None, _search("Above 0 favours longer texts.")]
MaxLength = Annotated[
    int | None, _search("In words; in tokens for a story's sentence or a pretrained model.")
]
NoRepeatNgram = Annotated[int | None, _search("Never repeat an n-gram of this length.")]
RepetitionPenalty = Annotated[float | None, _search("Above 1 makes a used word less likely.")]
Sample = Annotated[bool | None, _search("Sample each word at random.")]
Temperature = Annotated[float | None, _search("With --sample; lower is safer.")]
TopK = Annotated[int | None, _search("With --sample: only the k likeliest words.")]
TopP = Annotated[float | None, _search("With --sample: nucleus sampling, up to this mass.")]
Consensus = Annotated[int | None, _search("With --sample: the most typical of this many samples.")]
BestOf = Annotated[int | None, _search("With --sample: keep the best of this many for a sentence.")]
Groups = Annotated[
    int | None, _search("Split the beams into groups that avoid each other's words.")
]
Diversity = Annotated[float | None, _search("With --groups: how strongly they avoid them.")]
BeginWith = Annotated[str | None, _search("The caption's first words.")]
MustInclude = Annotated[list[str] | None, _search("A word or phrase; repeat it for more.")]
MustExclude = Annotated[list[str] | None, _search("A word or phrase; repeat it for more.")]


def fields_by_role(pairs: list[str] | None) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for role, is_paired, name in (pair.partition("=") for pair in pairs or ()):
        require(is_paired, f"Give a field with its role, as in caption={role}.")
        named.setdefault(role, []).append(name)
    return named


def search_settings(context: Context) -> dict[str, Any]:
    """The search options that were given."""
    options = [
        p for p in context.command.params if getattr(p, "rich_help_panel", "") == _SEARCH_PANEL
    ]
    given = {str(option.name): context.params[str(option.name)] for option in options}
    return {name: value for name, value in given.items() if value not in (None, (), [])}
