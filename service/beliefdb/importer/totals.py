"""Compute the totals that the summary of an import shows for some of its beliefs."""

from beliefdb.schemas.field_types import JsonObject


def combine_previews(initial_totals: JsonObject, previews: list[JsonObject]) -> JsonObject:
    """Return a belief's totals after several requests, from its totals after each of them alone.

    Totals are additive, but a response has only the top categories. So the result of several requests has
    only the fields that are single numbers.
    """
    if len(previews) <= 1:
        return previews[0] if previews else initial_totals
    return {
        field: sum(preview[field] for preview in previews)
        - (len(previews) - 1) * initial_totals.get(field, 0)
        for field in previews[0]
        if field != "categories_omitted"
        and all(isinstance(preview[field], int | float) for preview in previews)
    }
