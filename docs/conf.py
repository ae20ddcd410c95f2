"""Sphinx's settings. The source folder is the repository's root, so that the pages' links work in both."""

from importlib.metadata import version as installed
from pathlib import Path

project = "bayespca"
release = installed(project)
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "docs/**.rst", "notebooks/*.ipynb"]
exclude_patterns = ["docs/templates"]
templates_path = [str(Path(__file__).parent / "templates")]

extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx_design"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
# The notebooks are committed with their outputs, and refresh.py runs them.
nb_execution_mode = "off"
# A name in single backticks is code in a docstring, as it is in Markdown.
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
add_module_names = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
