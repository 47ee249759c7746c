"""Export a ledger while it is being written, restore the export, and check what it contains."""

import tempfile
from pathlib import Path

from beliefdb import Client
from faults.checker import fetch_history, find_backup_violations
from faults.clients import BELIEF_NAMES
from faults.journal import Outcome, Violation, ViolationType
from tests.support.server import BELIEFDB_COMMAND, run_command


def check_backup(database, journal, parent_directory):
    """Back up `database` in a temporary directory under `parent_directory`, and return the violations."""
    acknowledged_writes = [write for write in journal.writes if write.outcome is Outcome.ACKNOWLEDGED]
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        export_path = Path(directory, "backup.jsonl")
        restored_path = Path(directory, "restored.db")
        for arguments in (
            ("export", "--all", f"--output={export_path}", f"--database={database}"),
            ("restore", export_path, f"--database={restored_path}"),
        ):
            result = run_command(*BELIEFDB_COMMAND, *arguments)
            if result.returncode:
                return [Violation(ViolationType.BACKUP_FAILED, f"{arguments[0]}: {result.stderr}")]
        with Client.local(restored_path) as client:
            histories = {name: fetch_history(client, name) for name in BELIEF_NAMES}
    return list(find_backup_violations(journal, acknowledged_writes, histories))
