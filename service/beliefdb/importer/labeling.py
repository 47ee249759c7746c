"""Give the beliefs that existed before an import the `--by` labels that they lack."""

from beliefdb.client import Client
from beliefdb.importer.target import ImportTarget


def add_missing_labels(client: Client, target: ImportTarget, file_labels: dict[str, dict[str, str]]) -> None:
    """Set each of `file_labels`, by belief, that an unarchived belief lacks. A stored label is kept."""
    for name in sorted((file_labels.keys() & target.labels_by_belief.keys()) - target.archived_beliefs):
        stored_labels = target.labels_by_belief[name]
        if missing := {key: value for key, value in file_labels[name].items() if key not in stored_labels}:
            client.update_metadata(name, labels=missing)
