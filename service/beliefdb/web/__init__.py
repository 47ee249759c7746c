"""The HTML pages. They are clients of the API, with the permissions of their visitor."""

from flask import Flask

from beliefdb.web.selection_cache import install_selection_cache
from beliefdb.web.template_filters import FILTERS
from beliefdb.web.views import (
    auth,
    beliefs,
    comparisons,
    corrections,
    create,
    imports,
    metadata,
    observations,
    priors,
    static,
    upload,
)

BLUEPRINTS = [
    beliefs.blueprint,
    create.blueprint,
    observations.blueprint,
    corrections.blueprint,
    metadata.blueprint,
    priors.blueprint,
    upload.blueprint,
    imports.blueprint,
    comparisons.blueprint,
    auth.blueprint,
    static.blueprint,
]


def register_pages(app: Flask) -> None:
    """Add the pages' blueprints and template filters to `app`."""
    app.jinja_env.trim_blocks = True
    app.jinja_env.add_extension("jinja2.ext.do")
    app.jinja_env.filters.update(FILTERS)
    install_selection_cache(app)
    for blueprint in BLUEPRINTS:
        app.register_blueprint(blueprint)
