"""Define the result of verifying one belief."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from beliefdb.chain.replay import ChainIntegrityError
from beliefdb.errors import escape_control_characters

# The receipts that an auditor saved, as pairs of version and hash by belief name.
TrustedReceipts = Mapping[str, set[tuple[int, str]]]


class VerificationResult(Struct, frozen=True):
    """Report either the number of entries verified for belief `name`, or the first `error`."""

    name: str
    entry_count: int = 0
    error: ChainIntegrityError | None = None

    def __str__(self) -> str:
        outcome = "is valid" if self.error is None else f"at version {self.error.version}: {self.error}"
        return escape_control_characters(f'"{self.name}" {outcome}')


def add_missing_beliefs(
    results: Iterable[VerificationResult], trusted_receipts: TrustedReceipts
) -> Iterator[VerificationResult]:
    """Yield `results`, then a failure for each belief in `trusted_receipts` that has no result.

    A receipt is the only evidence that a whole belief was deleted.
    """
    missing_names = set(trusted_receipts)
    for result in results:
        missing_names.discard(result.name)
        yield result
    for name in sorted(missing_names):
        error = ChainIntegrityError(0, "the belief is missing (--belief NAME checks one belief alone)")
        yield VerificationResult(name, error=error)
