"""Run the command-line interface as `python -m beliefdb`."""

from beliefdb.cli import main

if __name__ == "__main__":
    main(prog_name="beliefdb")
