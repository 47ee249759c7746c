"""Find the versions of the batches in a time window, for one page of a history."""

from sqlalchemy import Connection, select

from beliefdb.store.read_statements import suppress_index
from beliefdb.store.tables import history
lazy from beliefdb.chain.view import Window

_PROBED_VERSION_COUNT = 5_000


def select_window_versions(
    connection: Connection, name: str, versions: range, window: Window, limit: int
) -> list[int]:
    """Return the first `limit` of `versions`, in their order, that are batches observed in `window`.

    The primary key is fast if the window holds many of the first versions, and the index on the observation
    time is fast if it holds few batches at all, so the first versions are probed before that index is used.
    """
    if not versions:
        return []
    version, observed_at = history.c.version, history.c.observed_at
    for candidates, version_column, time_column in (
        (versions[:_PROBED_VERSION_COUNT], version, suppress_index(observed_at)),
        (versions, suppress_index(version), observed_at),
    ):
        min_version, max_version = sorted((candidates[0], candidates[-1]))
        query = select(version).where(
            history.c.name == name,
            version_column.between(min_version, max_version),
            time_column.between(window.start, window.end - 1),
        )
        order = version_column if versions.step > 0 else version_column.desc()
        matches = list(connection.scalars(query.order_by(order).limit(limit)))
        if len(matches) == limit or candidates == versions:
            break
    return matches
