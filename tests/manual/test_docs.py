"""Run the README. pytest runs the manual's snippets itself, as doctests."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import sknce

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = sorted([*ROOT.glob("doc/*.rst"), *ROOT.glob("doc/benchmarks/*.rst")])


def test_readme_runs():
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", README, re.M | re.S):
        exec(code, names)
    assert np.isfinite(names["search"].cv_results_["mean_test_score"]).all()


def test_readme_names_real_files_and_targets():
    for link in re.findall(r"\]\(([\w/.]+)\)", README):
        assert (ROOT / link).exists(), link
    makefile = (ROOT / "Makefile").read_text()
    for target in re.findall(r"(?:^|`)make ([\w-]+)", README, re.M):
        assert f"\n{target}:" in makefile


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_no_snippet_escapes_doctest(page):
    text = page.read_text(encoding="utf-8")
    assert "+SKIP" not in text
    assert not re.search(r"\.\. (code-block|code|sourcecode):: *py", text)
    assert not re.search(r"^ +(from \S+ import|import \w+$)", text, re.M)


FIT_WITH_JAX = """
import numpy, sknce
X = numpy.random.default_rng(0).logistic(3.0, 0.5, size=(5000, 1))
model = sknce.NCEDensityEstimator(custom, noise="gaussian", random_state=0)
print(*model.fit(X).energy_.coef_)
"""


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
def test_the_jax_snippet_fits():
    """It runs in its own process, because JAX's threads make later forks unsafe."""
    code = (ROOT / "doc/snippets/jax_vjp.py").read_text() + FIT_WITH_JAX
    found = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert list(map(float, found.split())) == pytest.approx([2, 3], abs=0.2)


def test_reference_lists_every_public_name():
    listed = (ROOT / "doc" / "api.rst").read_text().split()
    assert set(sknce.__all__) - set(listed) == {"__version__"}
