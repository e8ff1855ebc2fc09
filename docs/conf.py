import re

import hardcase

project = "hardcase"
release = hardcase.__version__
extensions = ["matplotlib.sphinxext.plot_directive", "myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
default_role = "code"
# Inherited docstrings link into scikit-learn's manual, which an offline build cannot see.
suppress_warnings = ["ref.ref", "ref.term"]
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,str"}
autodoc_typehints = "none"
numpydoc_show_class_members = False
html_theme_options = {"page_width": "1100px"}
plot_formats = [("png", 100)]
plot_include_source = True
plot_html_show_formats = plot_html_show_source_link = False


def hide_routing_methods(app, what, name, obj, skip, options):
    """scikit-learn generates these, and their docstrings link to its own manual."""
    return skip or (name.startswith("set_") and name.endswith(("_request", "_output"))) or None


def escape_fitted_names(app, what, name, obj, options, lines):
    """To reStructuredText, a bare name that ends in an underscore is a link."""
    for number, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[number] = re.sub(r"(`.*?`|\*\*.*?\*\*)|(?<=\w)_\b", lambda found: found[1] or r"\_", line)


def setup(app):
    app.connect("autodoc-process-docstring", escape_fitted_names, priority=900)
    app.connect("autodoc-skip-member", hide_routing_methods)
