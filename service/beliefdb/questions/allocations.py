"""Check an experiment's sample sizes against its planned allocation."""

from collections.abc import Sequence

from beliefdb.errors import Invalid, format_value
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.schemas.responses import SampleRatio
from beliefdb.stats.analysis.sample_ratio import MISMATCH_P_VALUE, compute_sample_ratio_p_value, count_units
from beliefdb.validation.json_decoder import format_suggestion
from beliefdb.validation.strings import validate_name


def check_sample_ratio(snapshots: Sequence[BeliefSnapshot], allocation: dict[str, float]) -> SampleRatio:
    """Test the arms' numbers of units against `allocation`. Without such numbers, the p-value is None."""
    shares = _order_shares([snapshot.head.name for snapshot in snapshots], allocation)
    counts = [count for snapshot in snapshots if (count := count_units(snapshot.head.totals)) is not None]
    if len(counts) < len(snapshots) or snapshots[0].has_half_life:
        return SampleRatio(p_value=None, mismatch=False)
    p_value = compute_sample_ratio_p_value(counts, shares)
    return SampleRatio(p_value=p_value, mismatch=p_value < MISMATCH_P_VALUE)


def find_arm_index(names: list[str], name: str, field: str) -> int:
    """Return the index in `names` of the unvalidated `name`, or raise Invalid about `field`."""
    name = validate_name(name, field)
    if name not in names:
        suggestion = format_suggestion(name, names)
        raise Invalid(f"{field} is {format_value(name)}, which is not a compared belief; {suggestion}")
    return names.index(name)


def _order_shares(names: list[str], allocation: dict[str, float]) -> list[float]:
    """Return the share of each of `names`, or raise Invalid unless `allocation` has exactly those names."""
    shares = {
        find_arm_index(names, name, "a name in allocation"): share for name, share in allocation.items()
    }
    for index, name in enumerate(names):
        if index not in shares:
            raise Invalid(
                f"allocation lacks {format_value(name)}; expected a share for every compared belief"
            )
    return [shares[index] for index in range(len(names))]
