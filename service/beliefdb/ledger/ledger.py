"""The ledger's services, connected to one database."""

from beliefdb.auth.sessions import SessionService
from beliefdb.auth.tokens import TokenService
from beliefdb.ledger.belief_size import BeliefSizer
from beliefdb.ledger.imports.service import ImportService
from beliefdb.ledger.read.reader import Reader
from beliefdb.ledger.state_loader import StateLoader
from beliefdb.ledger.write.group_commit import GroupCommitter
from beliefdb.ledger.write.writer import Writer
from beliefdb.observability.metrics import get_shared_path
from beliefdb.store import Database
from beliefdb.store.result_cache import ResultCache


class Ledger:
    """The reader, the writer, and the token and session services. All threads of a process share one."""

    def __init__(self, database_url: str, low_priority: bool = False) -> None:
        """Connect lazily to `database_url`. With `low_priority`, other processes' writes go first."""
        state_loader = StateLoader()
        self.database = Database(database_url, low_priority)
        self.reader = Reader(self.database, state_loader)
        committer = GroupCommitter(self.database, state_loader)
        self.writer = Writer(self.database, committer, self.reader)
        self.imports = ImportService(self.database, committer)
        self.sizer = BeliefSizer(self.database)
        self.result_cache = ResultCache(get_shared_path("results.db"))
        self.tokens = TokenService(self.database)
        self.sessions = SessionService(self.database)

    def close(self) -> None:
        """Close the database connections. The ledger reconnects if it is used again."""
        self.database.close()
        self.result_cache.close()
