"""Define the click commands. Each one needs a row in `_SUBCOMMANDS` in `beliefdb.cli`."""
