"""Test the parsing of timestamps that a `datetime` cannot represent exactly."""

from datetime import UTC, datetime

import pytest

from beliefdb.errors import Invalid
from beliefdb.validation.timestamps import parse_timestamp


@pytest.mark.parametrize(
    "text",
    [
        "2026-12-31T23:59:59.9999999Z",
        "2026-12-31T23:59:59.999999999999999999999Z",
        "2027-01-01T00:59:59.999999500+01:00",
        "2026-12-31T23:59:60Z",
        "2026-12-31 23:59:60.123456789z",
        "2026-12-31T15:59:60.5-08:00",
        "2027-01-01T05:29:60+05:30",
    ],
)
def test_end_of_a_year_stays_in_that_year(text):
    assert parse_timestamp(text, "since") == datetime(2026, 12, 31, 23, 59, 59, 999_999, UTC)


def test_submicrosecond_digits_are_truncated():
    assert parse_timestamp("2026-01-01T00:00:00.123456789Z", "since").microsecond == 123_456
    assert parse_timestamp("9999-12-31T23:59:59.9999999Z", "since") == datetime.max.replace(tzinfo=UTC)


@pytest.mark.parametrize("time_text", ["12:30:60Z", "23:59:60+01:00", "23:59:61Z", "23:60:00Z", "23:59:600Z"])
def test_second_60_is_only_valid_at_the_end_of_a_utc_day(time_text):
    with pytest.raises(Invalid, match="since is"):
        parse_timestamp(f"2026-12-31T{time_text}", "since")


def test_view_includes_batches_from_the_last_instant_of_its_period(local):
    local.create("b", "beta_binomial", "flat")
    for observed_at in ("2025-12-31T23:59:59.9999999Z", "2025-12-31T23:59:60Z"):
        local.observe("b", values=[1], observed_at=observed_at)
    local.observe("b", values=[1], observed_at="2026-01-01")
    assert local.get("b", since="2026-01").totals["trials"] == 1
