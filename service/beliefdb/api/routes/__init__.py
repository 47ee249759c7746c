"""The API's routes, one blueprint for each module."""

from beliefdb.api.routes import (
    beliefs,
    corrections,
    families,
    history,
    imports,
    metadata,
    monitoring,
    plots,
    priors,
    questions,
    system,
    trials,
)

BLUEPRINTS = [
    beliefs.blueprint,
    metadata.blueprint,
    corrections.blueprint,
    history.blueprint,
    imports.blueprint,
    questions.blueprint,
    trials.blueprint,
    monitoring.blueprint,
    priors.blueprint,
    plots.blueprint,
    families.blueprint,
    system.blueprint,
]
ROUTES = [route for blueprint in BLUEPRINTS for route in blueprint.routes]
