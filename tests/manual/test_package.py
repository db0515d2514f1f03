import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sknce
from sknce import plotting

MODULES = ["datasets", "energy", "metrics", "noise", "objectives", "plotting", "text"]


def test_import_loads_no_extra():
    code = (
        f"import sys, sknce; [getattr(sknce, name) for name in {MODULES}]; "
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sklearn" in loaded
    assert not {"matplotlib", "dask", "distributed"} & set(loaded)


def test_missing_matplotlib_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=re.escape('pip install ".[plot]"')):
        plotting.LossCurveDisplay(values=[2.0, 1.0]).plot()


@pytest.mark.parametrize("name", ["sknce", *(f"sknce.{name}" for name in MODULES)])
def test_public_names_are_documented(name):
    module = importlib.import_module(name)
    for public in set(module.__all__) - {"__version__"}:
        assert getattr(module, public).__doc__, public


def test_unknown_attribute():
    with pytest.raises(AttributeError, match="no attribute 'plots'"):
        sknce.plots  # noqa: B018


def test_show_versions_prints_the_level_in_use(level, capsys):
    sknce.show_versions()
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == [f"sknce: {sknce.__version__}", f"vector level: {level}"]


def test_no_package_imports_the_private_names_of_another():
    root = Path(sknce.__file__).parent
    trespasses = []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sknce."):
                _, package, *inner = node.module.split(".")
                trespasses += [
                    (path.name, node.module, name)
                    for name in [*inner, *(alias.name for alias in node.names)]
                    if package != own and re.match("_[^_]", name)
                ]
    assert trespasses == []
