"""Builds the manual: sphinx-build -W docs docs/_build"""

project = html_title = "jbandit"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "code"  # as backticks mean in the pages
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # JAX's ArrayLike would fill each signature
autodoc_preserve_defaults = True
napoleon_use_ivar = True
