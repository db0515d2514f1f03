"""Sphinx settings. Neither building the pages nor reading them needs a network."""

from html import escape

from docutils import nodes
from latex2mathml.converter import convert

import sknce

project = "sknce"
author = "The sknce developers"
copyright = author
version = release = sknce.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"
smartquotes = False
toc_object_entries_show_parents = "hide"

autodoc_typehints = "none"
autosummary_ignore_module_all = False
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "download_all_examples": False,
    "notebook_extensions": set(),
    "nested_sections": False,
    "remove_config_comments": True,
    "show_signature": False,
    "within_subsection_order": "FileNameSortKey",
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "sknce"
html_show_sourcelink = False
html_static_path = ["_static"]
html_css_files = ["sknce.css"]
html_sidebars = {"index": [], "getting_started": [], "contributing": []}
html_math_renderer = "mathml"

# Methods that scikit-learn documents, with links into its own manual.
_INHERITED = {"get_metadata_routing", "get_params", "set_output", "set_params"}


def _skip_inherited(app, what, name, member, skip, options):
    return True if name in _INHERITED or name.endswith("_request") else None


def _write_math(translator, node):
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    for formula in node.astext().strip().split("\n\n"):
        markup = convert(formula.replace(r"\log ", r"\log\, "), display=display)
        translator.body.append(f'<span title="{escape(formula)}">{markup}</span>')
    raise nodes.SkipNode


def setup(app):
    app.connect("autodoc-skip-member", _skip_inherited)
    app.add_html_math_renderer("mathml", (_write_math, None), (_write_math, None))
