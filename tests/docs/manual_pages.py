"""Reading the code and the commands out of a page."""

import re
import shlex
from pathlib import Path

from helpers import write


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def save_files(page):
    """The blocks whose titles name a file, into the working folder."""
    found = re.findall(r'(?s)```\w+ title="(.+?)"\n(.*?)```', page.read_text(encoding="utf-8"))
    return {name: write(Path(name), text).read_bytes() for name, text in found}


def commands(*pages):
    """The arguments of each `tuwen` or `python run.py`."""
    text = "".join(block for page in pages for block in blocks(page, "sh")).replace("\\\n", " ")
    found = re.findall(
        r"(?:^|(?<= ))tuwen (.*)", text.replace("python run.py", "tuwen train"), re.M
    )
    return [shlex.split(line, comments=True) for line in dict.fromkeys(found)]
