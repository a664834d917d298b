"""Files past a stated limit."""

import pytest
from helpers import write

from tuwen import UserError
from tuwen.data.caption_files import read_captions


@pytest.mark.parametrize(
    ("text", "message"),
    [("[" * 2000 + "]" * 2000, "too deeply"), ({"a": "x " * 500_000}, "at most")],
    ids=["deep", "long"],
)
def test_an_absurd_file_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_captions(write(tmp_path / "a.json", text))
