"""Define the `demo` command and the example beliefs that it loads."""

from typing import Any

import click

from beliefdb.cli.client_options import CommandResult, with_client
lazy from beliefdb import importer, settings
lazy from beliefdb.client import Client
lazy from beliefdb.client.formatting import TextTable

_NAME_PREFIX = "demo:"
_DEFAULT_DEFINITION: dict[str, Any] = {"family": "beta_binomial", "prior": "flat"}
_DIAGNOSTIC_TEST_LIKELIHOODS = {
    "positive": {"ill": 0.95, "well": 0.1},
    "negative": {"ill": 0.05, "well": 0.9},
}
# Each value is the definition of a belief, and its batches.
_INLINE_EXAMPLES: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {
    "sepsis": (
        {"description": "Sepsis among patients with its signs", "prior": {"alpha": 2, "beta": 10}},
        [{"successes": 8, "trials": 20}],
    ),
    "coin": ({"description": "A coin's chance of heads"}, [{"successes": 14, "trials": 20}]),
    "tokens": (
        {
            "description": "The next token in notes about warfarin",
            "family": "dirichlet_multinomial",
            "prior": {"alpha": {"warfarin": 2, "aspirin": 1, "ibuprofen": 1, "other": 10}},
        },
        [{"counts": {"warfarin": 50, "aspirin": 5, "ibuprofen": 2, "other": 43}}],
    ),
    "diagnosis": (
        {
            "description": "A condition that 5% have, after a positive test with made-up error rates",
            "family": "hypotheses",
            "prior": {"probabilities": {"ill": 0.05, "well": 0.95}},
            "known": {"likelihoods": _DIAGNOSTIC_TEST_LIKELIHOODS},
        },
        [{"values": ["positive"]}],
    ),
    "ab:control": ({"description": "A made-up A/B test"}, [{"successes": 120, "trials": 2400}]),
    "ab:variant": ({"description": "A made-up A/B test"}, [{"successes": 150, "trials": 2380}]),
}
# Each value is the name of a file in the examples directory, and its import options.
_FILE_EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "semmelweis": ("semmelweis_monthly.csv", {"map": ["successes=deaths", "trials=births"], "date": "month"}),
    "hospital": (
        "surgical_hospitals.csv",
        {"map": ["successes=deaths", "trials=operations"], "by": "hospital"},
    ),
}
# The display names of successes and trials, by example.
_DISPLAY_NAMES = {
    "sepsis": {"successes": "sepsis cases", "trials": "patients"},
    "coin": {"successes": "heads", "trials": "flips"},
    "semmelweis": {"successes": "deaths", "trials": "births"},
    "hospital": {"successes": "deaths", "trials": "operations"},
}
_SUGGESTED_COMMANDS = [
    ("beliefdb list demo:", "all of them"),
    ("beliefdb show demo:sepsis", "8 cases in 20 patients, from a prior of Beta(2, 10)"),
    ("beliefdb predict demo:coin --trials 10", "after 14 heads in 20 flips"),
    ("beliefdb predict demo:tokens", "the next word"),
    ("beliefdb show demo:diagnosis", "a positive test for a rare condition"),
    ("beliefdb changepoint demo:semmelweis", "when deaths in childbed fell in Vienna"),
    ("beliefdb rank --prefix demo:hospital:", "deaths after surgery in twelve hospitals"),
    ("beliefdb compare --prefix demo:ab:", "an A/B test"),
]


@click.command("demo")
@with_client(create_database=True)
def load_demo(client: Client) -> CommandResult:
    """Load the example beliefs.

    Their names start with "demo:". Repeating the command changes nothing.

    Example: beliefdb demo
    """
    existing_names = {receipt.name for receipt in client.receipts(_NAME_PREFIX)}
    for name, (definition, batches) in _INLINE_EXAMPLES.items():
        # A belief that exists with other display names would conflict with its definition.
        display = None if _NAME_PREFIX + name in existing_names else _DISPLAY_NAMES.get(name)
        client.create(_NAME_PREFIX + name, display=display, **_DEFAULT_DEFINITION | definition)
        for index, batch in enumerate(batches):
            client.observe(_NAME_PREFIX + name, key=f"demo {index}", **batch)
    for name, (file_name, file_options) in _FILE_EXAMPLES.items():
        options = importer.ImportOptions(
            belief=_NAME_PREFIX + name, display=_DISPLAY_NAMES[name], **_DEFAULT_DEFINITION | file_options
        )
        importer.import_file(client, settings.get_data_directory("examples") / file_name, options)
    names = [receipt.name for receipt in client.receipts(_NAME_PREFIX)]
    table = TextTable([f"Loaded {len(names)} beliefs."], ["try", "about"], _SUGGESTED_COMMANDS)
    return {"beliefs": names}, table
