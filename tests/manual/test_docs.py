"""Run the README. pytest runs the manual's snippets itself, as doctests."""

import re
import runpy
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


def test_the_jax_snippet_fits_if_jax_is_installed(rng):
    pytest.importorskip("jax")
    energy = runpy.run_path(str(ROOT / "doc/snippets/jax_vjp.py"))["custom"]
    model = sknce.NCEDensityEstimator(energy, noise="gaussian", random_state=0)
    model.fit(rng.logistic(3.0, 0.5, size=(5000, 1)))
    assert model.energy_.coef_ == pytest.approx([2, 3], abs=0.2)


def test_reference_lists_every_public_name():
    listed = (ROOT / "doc" / "api.rst").read_text().split()
    assert set(sknce.__all__) - set(listed) == {"__version__"}
