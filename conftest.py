"""Settings for all that pytest runs: tests, docstrings and the manual's snippets."""

import doctest
import os
import sys

import pytest

os.environ["MPLBACKEND"] = "Agg"
collect_ignore = ["doc/conf.py", "doc/snippets"]  # They import optional packages.


@pytest.fixture(autouse=True)
def _tidy(request):
    """Run each snippet in an empty folder, and close the figures afterwards."""
    if isinstance(getattr(request.node, "dtest", None), doctest.DocTest):
        folder = request.getfixturevalue("tmp_path")
        request.getfixturevalue("monkeypatch").chdir(folder)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
