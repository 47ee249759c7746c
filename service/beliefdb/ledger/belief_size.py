"""The size of a belief, measured without building its model or its state, which can take seconds."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial

from msgspec import Struct
from msgspec.structs import replace

from beliefdb import limits
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.stats.families import FAMILIES
from beliefdb.stats.families.dirichlet_multinomial import DirichletMultinomial
from beliefdb.stats.families.hypotheses import Hypotheses
from beliefdb.stats.families.linear_regression import LinearRegression
from beliefdb.stats.families.matrix_operations import estimate_solve_microseconds
from beliefdb.stats.families.mixable_base import MixableFamily
from beliefdb.stats.families.multivariate_normal import MultivariateNormal
from beliefdb.stats.numerics.gram_encoding import MAX_NARROW_DIMENSION
from beliefdb.store import Database
from beliefdb.store.queries import Queries, compute_next_page_size
from beliefdb.store.rows import BeliefRow, EntrySize

_MAX_CACHED_DEFINITION_LENGTH = 1_000
_MAX_CACHED_VOCABULARIES = 10_000
# The length of `"label":"1",` for a short label. A long label counts as several, and costs more too.
_CHARACTERS_PER_CATEGORY = 12


class BeliefSize(Struct, frozen=True, gc=False):
    """The quantities on which the cost of a request about a belief depends."""

    # The length of the JSON of the known constants and the prior.
    definition_length: int
    # The count of numbers in the totals, and in the statistics of each batch.
    state_numbers: int = 3
    batch_numbers: int = 2
    # The time to compute the posterior from the totals, without its intervals.
    posterior_microseconds: float = 15
    # The marginals in a response, and the components of each if the prior is a mixture.
    marginal_count: int = 2
    component_count: int = 0
    # The time for the estimates of marginals that need a quadrature, over all components.
    quadrature_microseconds: float = 0
    # The further time to compare such a marginal with those of other beliefs.
    comparison_microseconds: float = 0
    # Whether the totals and each batch have a number for each category that they name.
    is_vocabulary: bool = False
    is_scalar: bool = False
    # The numbers in one row of a batch, if a batch of one row is stored as that row, and otherwise 0.
    row_numbers: int = 0


def measure_definition(family_name: str, known_json: str, prior_json: str) -> BeliefSize:
    """Return the size of a belief with this definition, which can be invalid, before its first batch."""
    if len(known_json) + len(prior_json) > _MAX_CACHED_DEFINITION_LENGTH:
        return _measure_definition.__wrapped__(family_name, known_json, prior_json)
    return _measure_definition(family_name, known_json, prior_json)


@lru_cache(maxsize=1024)
def _measure_definition(family_name: str, known_json: str, prior_json: str) -> BeliefSize:
    """Implement `measure_definition`, by counting the delimiters of items. A label can only add to those."""
    length = len(known_json) + len(prior_json)
    if family_name in (LinearRegression.name, MultivariateNormal.name):
        column_count = min(known_json.count('","') + 1, limits.MAX_COLUMNS)
        number_count = math.comb(column_count + 2, 2)
        return BeliefSize(
            length,
            state_numbers=number_count,
            batch_numbers=number_count,
            posterior_microseconds=estimate_solve_microseconds(column_count),
            marginal_count=column_count + 1,
            row_numbers=column_count + 1 if column_count >= MAX_NARROW_DIMENSION else 0,
        )
    if family_name == Hypotheses.name:
        # A preset prior takes its hypotheses from a row of the table of likelihoods.
        row_length = known_json.count('":') // max(1, known_json.count('":{') - 1)
        count = min(max(prior_json.count('":') - 1, row_length - 1), limits.MAX_HYPOTHESES)
        return BeliefSize(length, count, count, 40 + 5 * count, marginal_count=0)
    if family_name == DirichletMultinomial.name:
        return _add_categories(BeliefSize(length, 0, 0, is_vocabulary=True), prior_json.count('":'))
    component_count = min(max(0, prior_json.count("{") - 1), limits.MAX_MIXTURE_COMPONENTS)
    family_class = FAMILIES.get(family_name)
    if family_class is None or not issubclass(family_class, MixableFamily):
        return BeliefSize(length)
    # A mixture finds its quantiles and its mode by root finding, which evaluates each component many times.
    quadrature_count = 1 + 30 * component_count
    return BeliefSize(
        length,
        posterior_microseconds=15 + 15 * component_count,
        marginal_count=len(family_class.parameters),
        quadrature_microseconds=family_class.quadrature_microseconds * quadrature_count,
        comparison_microseconds=family_class.comparison_microseconds * max(1, component_count),
        component_count=component_count,
        is_scalar=True,
    )


def _add_categories(size: BeliefSize, category_count: int) -> BeliefSize:
    """Return the vocabulary `size` with `category_count` more categories."""
    count = min(size.state_numbers + category_count, limits.MAX_CATEGORIES)
    return replace(
        size,
        state_numbers=count,
        posterior_microseconds=100 + 0.4 * count,
        marginal_count=min(count, limits.MAX_CATEGORIES_PER_RESPONSE),
    )


class BeliefSizer:
    """Measures stored beliefs. Only a vocabulary that is too large for its row needs a query."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # By name: the hash of the last version that was measured, and its count of categories.
        self._category_counts: ThreadSafeLRUCache[str, tuple[str, int]] = ThreadSafeLRUCache(
            _MAX_CACHED_VOCABULARIES, lambda _: 1
        )

    def measure_row(self, row: BeliefRow) -> BeliefSize:
        """Return the size of the latest version of the belief in `row`."""
        size = measure_definition(row.family, row.known, row.prior)
        if not size.is_vocabulary:
            return size
        if row.totals is not None:
            return _add_categories(size, row.totals.count('":'))
        return _add_categories(size, self._count_categories(row))

    def _count_categories(self, row: BeliefRow) -> int:
        """Estimate the categories in the totals, from the lengths of a checkpoint and of later batches.

        The checkpoint policy keeps it within a small multiple of the true count.
        """
        cached_hash, cached_count = self._category_counts.get(row.name) or (None, 0)
        if cached_hash == row.hash:
            return cached_count
        count = 0
        for size in self._iter_entry_sizes(row):
            if size.hash == cached_hash:
                count += cached_count
                break
            if size.is_checkpoint:
                entry_length = self._database.run_read(
                    partial(Queries.get_entry_length, name=row.name, version=size.version)
                )
                count += (entry_length - size.statistics_length) // _CHARACTERS_PER_CATEGORY
                break
            count += size.statistics_length // _CHARACTERS_PER_CATEGORY
        self._category_counts.put(row.name, (row.hash, count))
        return count

    def _iter_entry_sizes(self, row: BeliefRow) -> Iterator[EntrySize]:
        """Yield the sizes of the belief's entries, latest first. An entry itself could fill the memory."""
        max_version = row.version
        page_size = 1
        while page := self._database.run_read(
            partial(Queries.list_entry_sizes, name=row.name, max_version=max_version, limit=page_size)
        ):
            yield from page
            max_version = page[-1].version - 1
            page_size = compute_next_page_size(len(page), sum(size.statistics_length for size in page))
