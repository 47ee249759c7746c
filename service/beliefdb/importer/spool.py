"""Store a file's parsed rows on disk, grouped by belief and date, so that memory use is constant."""

import marshal
import sqlite3
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from beliefdb.client.batch_schema import RowValues

# A row's line number and its parsed values.
NumberedRow = tuple[int, RowValues]
# Rows by belief name and date. Dates are ISO 8601 text, and undated rows have the date "".
RowGroups = dict[tuple[str, str], list[NumberedRow]]

_ZERO_DATE = "0000-00-00"
_MIDNIGHT = "T00:00:00"


def marshal_value(value: Any) -> bytes:
    """Serialize `value` with marshal version 2, which tracks no references and is 5x as fast as pickle."""
    return marshal.dumps(value, 2)


class RowSpool:
    """Store rows in a temporary SQLite database, and read them back sorted by belief and date."""

    def __init__(self) -> None:
        self.row_count = 0
        # The length of the file's most precise date, not counting zero seconds.
        self._date_length = len(_ZERO_DATE)
        # With an empty file name, SQLite spills to a temporary file, which it deletes on close.
        self._connection = sqlite3.connect("")
        self._connection.executescript("""
            PRAGMA journal_mode = OFF;
            CREATE TABLE chunks (belief, date, marshaled_rows);
            CREATE INDEX chunks_by_group ON chunks (belief, date);
        """)

    def add_groups(self, groups: RowGroups) -> None:
        """Append the rows of `groups`. A group with no rows is stored too."""
        self.row_count += sum(map(len, groups.values()))
        date_lengths = (len(date.removesuffix(":00")) for _, date in groups)
        self._date_length = max(self._date_length, max(date_lengths, default=0))
        chunks = ((belief, date, marshal_value(rows)) for (belief, date), rows in groups.items())
        self._connection.executemany("INSERT INTO chunks VALUES (?, ?, ?)", chunks)

    def truncate_date(self, date: str) -> str:
        """Truncate `date` to the precision of the file's dates: the day, the minute or the second.

        Spreadsheets drop the seconds on saving, and the saved file must still match the stored dates.
        """
        if not date:
            return date
        truncated = date[: self._date_length]
        padding = (_ZERO_DATE + _MIDNIGHT)[len(truncated) :]
        return (truncated + padding).removesuffix(_MIDNIGHT)

    def iter_first_dates(self) -> Iterator[tuple[str, str]]:
        """Yield the name and the earliest date of each belief, sorted by name."""
        query = "SELECT belief, min(date) FROM chunks GROUP BY belief ORDER BY belief"
        return self._connection.execute(query)

    def has_group(self, belief: str, stored_date: str) -> bool:
        """Return whether the file has a group for `belief` at `stored_date`, truncated to its precision."""
        query = "SELECT 1 FROM chunks WHERE belief = ? AND date = ? LIMIT 1"
        cursor = self._connection.execute(query, [belief, self.truncate_date(stored_date)])
        return cursor.fetchone() is not None

    def iter_groups(self, belief: str) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
        """Yield each date of `belief` in ascending order, with its rows in file order."""
        query = "SELECT date, marshaled_rows FROM chunks WHERE belief = ? ORDER BY date, rowid"
        for date, chunks in groupby(self._connection.execute(query, [belief]), itemgetter(0)):
            yield date, chain.from_iterable(marshal.loads(marshaled_rows) for _, marshaled_rows in chunks)

    def iter_rows(self, belief: str) -> Iterator[NumberedRow]:
        """Yield the rows of `belief` by date."""
        return chain.from_iterable(rows for _, rows in self.iter_groups(belief))

    def close(self) -> None:
        """Close and delete the temporary database."""
        self._connection.close()
