"""Sphinx's settings for the manual, and the hook that links names to their reference."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

from oceanhalo import __version__

project = "oceanhalo"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]

html_theme = "furo"
html_title = f"oceanhalo {release}"
html_show_copyright = False
html_copy_source = False
smartquotes = False  # it would make dashes of a flag's two hyphens
highlight_language = "text"
copybutton_exclude = ".gp, .go"  # a console's prompts and output

myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]

default_role = "code"
add_module_names = False
autodoc_mock_imports = ["jax", "torch"]
autodoc_default_options = {
    "members": True,
    "inherited-members": "object,tuple,BaseException",
    "special-members": "__call__,__getitem__,__setitem__",
}
autodoc_member_order = "groupwise"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # most name internal types, and the docstrings say what is taken
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def link_names(app: Sphinx, page: nodes.document) -> None:
    """Code such as `oh.Domain`, and on the API's page a bare class, becomes a link if the reference has that name."""
    for code in list(page.findall(nodes.literal)):
        name = re.sub(r"^oh\.", "oceanhalo.", code.astext().partition("(")[0])
        is_linked = isinstance(code.parent, nodes.reference | nodes.title | nodes.inline | addnodes.pending_xref)
        if not is_linked and (name.startswith("oceanhalo.") or (app.env.docname == "docs/api" and name[0].isupper())):
            target = {"refdomain": "py", "reftype": "obj", "reftarget": name, "refspecific": True}
            code.replace_self(addnodes.pending_xref("", code.deepcopy(), **target))


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", link_names)
