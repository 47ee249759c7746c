"""The client's checks and aggregations."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from beliefdb import limits
from beliefdb.client.methods.base import ClientBase
from beliefdb.client.monitoring_models import Aggregation, CheckReport
from beliefdb.client.options import Labels, ModelChoice, Prior, ViewOptions
from beliefdb.schemas.monitoring import CheckListResponse, CheckStatus


class MonitoringMethods(ClientBase):
    """Evaluate alert rules over many beliefs, and sum their totals."""

    def checks(
        self,
        prefix: str | None = None,
        *,
        labels: Labels | None = None,
        above: float | None = None,
        below: float | None = None,
        probability: float | None = None,
        parameter: str | None = None,
        min_count: float | None = None,
        model: ModelChoice | None = None,
        status: CheckStatus | None = None,
        **view: Unpack[ViewOptions],
    ) -> CheckReport:
        """Evaluate each selected belief's stored alert rule, or the rule that the arguments give."""
        pages = list(
            self.session.iter_pages(
                CheckListResponse,
                "/v1/checks",
                prefix=prefix,
                labels=labels,
                above=above,
                below=below,
                probability=probability,
                parameter=parameter,
                min_count=min_count,
                model=model,
                status=status,
                limit=limits.MAX_PAGE_SIZE,
                **view,
            )
        )
        # With `status`, the first request examines the whole selection, and later ones repeat part of it.
        return CheckReport(
            checks=[check for page in pages for check in page.checks],
            next=None,
            skipped_count=pages[0].skipped_count if status else sum(page.skipped_count for page in pages),
        )

    def aggregate(
        self,
        beliefs: Iterable[str] | None = None,
        *,
        prefix: str | None = None,
        labels: Labels | None = None,
        group_by: str | Iterable[str] = (),
        prior: Prior | None = None,
        parameter: str | None = None,
        include: Sequence[str] = (),
        **view: Unpack[ViewOptions],
    ) -> Aggregation:
        """Sum the beliefs' totals for each value of the labels `group_by`, and apply `prior` to each sum."""
        keys = [group_by] if isinstance(group_by, str) else group_by
        body = {"beliefs": beliefs, "prefix": prefix, "labels": labels, "group_by": keys, "prior": prior}
        return self.session.post_json(
            Aggregation, "/v1/aggregations", body, parameter=parameter, include=include or None, **view
        )
