"""Format the operating characteristics of a trial as a table."""

from beliefdb.client.formatting import TextTable, format_inline, format_number
lazy from beliefdb.schemas import responses


def tabulate_design(design: responses.DesignResponse) -> TextTable:
    """Return a row for each true value of `design`, followed by the counts that stop it at each look."""
    header = ["true value", "success", "futility", "expected sample size"]
    rows = [
        [
            format_inline(result.true_value),
            f"{result.success_probability:.4f}",
            f"{result.futility_probability:.4f}",
            format_number(result.expected_sample_size),
        ]
        for result in design.results
    ]
    return TextTable(header=header, rows=rows, footnotes=[_describe_look(look) for look in design.looks])


def _describe_look(look: responses.DesignLook) -> str:
    """Return a sentence with the counts for which the trial stops at `look`."""
    clauses = [
        f"{outcome} with a count of {_describe_counts(*counts)}"
        for outcome, counts in (("success", look.success_counts), ("futility", look.futility_counts))
        if counts
    ]
    return f"At {format_inline(look.sample_size)}: {'; '.join(clauses) or 'no count stops the trial'}."


def _describe_counts(low: int, high: int | None) -> str:
    """Return the range of counts from `low` to `high`, which is None if it is unbounded."""
    if high is None:
        return f"{low} or more"
    return str(low) if low == high else f"{low} to {high}"
