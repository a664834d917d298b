"""The `tuwen` command itself."""

from helpers import run_python


def test_it_starts_without_the_heavy_libraries():
    code = "import sys, tuwen.cli.main; print({'numpy', 'PIL', 'torch'} & sys.modules.keys())"
    assert run_python("-c", code).stdout.strip() == "set()"
