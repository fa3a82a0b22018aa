"""Sphinx's settings for the manual, and the hook that links names to their reference."""

import re
from typing import Any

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
html_static_path = ["static"]
html_css_files = ["wider.css"]
smartquotes_action = "D"  # dashes only, since quoted values get copied into code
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
autodoc_typehints = "none"  # most name internal types, and the docstrings say what is taken
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def link_names(app: Sphinx, page: nodes.document) -> None:
    """Code such as `oh.Domain` becomes a link if the reference has that name. Some pages may leave out the `oh`."""
    has_bare_names = app.env.docname.startswith(("docs/api", "reference/"))
    for code in list(page.findall(nodes.literal)):
        name = re.sub(r"^oh\.", "oceanhalo.", code.astext().partition("(")[0])
        is_name = name.startswith("oceanhalo.") or (has_bare_names and re.fullmatch(r"[A-Z][\w.]{2,}", name))
        if is_name and not isinstance(code.parent, nodes.reference | nodes.title | addnodes.pending_xref):
            target = {"refdomain": "py", "reftype": "obj", "reftarget": name, "refspecific": True}
            code.replace_self(addnodes.pending_xref("", code.deepcopy(), **target))


def skip_tuple_fields(app: Sphinx, kind: str, name: str, member: Any, *_: Any) -> bool | None:
    """The class's docstring describes them."""
    return True if str(member.__doc__).startswith("Alias for field number") else None


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", link_names)
    app.connect("autodoc-skip-member", skip_tuple_fields)
