"""Sphinx's settings for the manual. `scripts/docs` builds it."""

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import dualsvm

project = "dualsvm"
release = dualsvm.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
exclude_patterns = ["_site"]
templates_path = ["_site/templates"]

# The pages are written in GitHub's Markdown, with its anchors and its fences for mathematics.
myst_heading_anchors = 4
myst_fence_as_directive = ["math"]
smartquotes_action = "D"  # Quotation marks stay straight, so that values can be copied.

# In a docstring, a name in backticks is code, and is a link if the reference has that name.
default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autosummary_filename_map = {
    "dualsvm._io.predictor.Predictor": "Predictor",
    "dualsvm._solvers.certificate.Certificate": "Certificate",
    "dualsvm._tables.model.TableModel": "TableModel",
}
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"dualsvm {release}"
html_static_path = ["_site/static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
html_math_renderer = "mathml"
copybutton_exclude = ".linenos, .gp, .go"


def write_mathml(translator: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the site needs no script or font from a network."""
    if isinstance(node, nodes.math_block):
        formula = convert(node.astext(), display="block")
        translator.body.append(f'<div class="formula">{formula}</div>')
    else:
        translator.body.append(convert(node.astext()))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    visitors = (write_mathml, None)
    app.add_html_math_renderer("mathml", inline_renderers=visitors, block_renderers=visitors)
