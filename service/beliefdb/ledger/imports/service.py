"""The entry point for listing and undoing imports."""

from beliefdb.auth.permissions import Principal
from beliefdb.ledger.imports import catalog
from beliefdb.ledger.imports.undo import UndoCommand
from beliefdb.ledger.imports.undo_planner import UndoPlanner
from beliefdb.ledger.write.group_commit import GroupCommitter
from beliefdb.schemas.imports import (
    ImportListQuery,
    ImportListResponse,
    ImportResponse,
    UndoRequest,
    UndoResponse,
)
from beliefdb.store import Database
from beliefdb.validation.strings import validate_free_text, validate_key


class ImportService:
    """Lists and undoes imports. Each method sees only the beliefs under its principal's prefix."""

    def __init__(self, database: Database, committer: GroupCommitter) -> None:
        self._database = database
        self._committer = committer

    def count_runs(self, principal: Principal, prefix: str, limit: int) -> int:
        """Return the number of index rows that a query with `prefix` reads, or `limit` if there are more."""
        prefix = _restrict_prefix(principal, prefix)
        return self._database.run_read(lambda queries: queries.count_import_runs(prefix, limit))

    def list_imports(self, principal: Principal, query: ImportListQuery) -> ImportListResponse:
        """Return the page of imports that `query` selects."""
        page = _parse_page(principal, query)
        return self._database.run_read(lambda queries: catalog.list_imports(queries, *page))

    def get_import(self, principal: Principal, import_id: str, query: ImportListQuery) -> ImportResponse:
        """Return import `import_id`, with the page of its beliefs that `query` selects."""
        validate_key(import_id, "id")
        page = _parse_page(principal, query)
        return self._database.run_read(lambda queries: catalog.get_import(queries, import_id, *page))

    def undo_import(
        self, principal: Principal, import_id: str, request: UndoRequest, dry_run: bool
    ) -> UndoResponse:
        """Undo the next batches of import `import_id` atomically or, in a dry run, only check that it can."""
        validate_key(import_id, "id")
        reason = validate_free_text(request.reason, "reason")
        plans, cursor = self._database.run_read(
            lambda queries: UndoPlanner(queries, import_id, principal.prefix).plan_undo(request.after)
        )
        steps = [step for plan in plans for step in plan.steps]
        if steps:
            command = UndoCommand(import_id, [plan for plan in plans if plan.steps], reason, principal.actor)
            run_write = self._committer.dry_run_write if dry_run else self._committer.commit_write
            run_write(command)
        return UndoResponse(
            id=import_id,
            removed=sum(step.latest.retracted_by is None for step in steps),
            restored=sum(step.restored is not None for step in steps),
            next=cursor,
        )


def _restrict_prefix(principal: Principal, prefix: str) -> str:
    """Validate `prefix`, and narrow it to the principal's."""
    return principal.restrict_prefix(validate_key(prefix, "prefix") if prefix else "")


def _parse_page(principal: Principal, query: ImportListQuery) -> tuple[str, str, int]:
    """Return the validated prefix, cursor and limit of `query`."""
    after = validate_key(query.after, "after") if query.after else ""
    return _restrict_prefix(principal, query.prefix), after, query.limit
