import hardcase

project = "hardcase"
release = hardcase.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
default_role = "code"
# Inherited docstrings link into scikit-learn's manual, which an offline build cannot see.
suppress_warnings = ["ref.ref", "ref.term"]
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator"}
autodoc_typehints = "none"
numpydoc_show_class_members = False
html_theme_options = {"page_width": "1100px"}


def hide_routing_methods(app, what, name, obj, skip, options):
    """scikit-learn generates these, and their docstrings link to its own manual."""
    return skip or (name.startswith("set_") and name.endswith(("_request", "_output"))) or None


def setup(app):
    app.connect("autodoc-skip-member", hide_routing_methods)
