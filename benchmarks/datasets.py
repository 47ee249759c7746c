"""Populate a server with the beliefs and histories that the benchmarks use."""

from datetime import UTC, datetime, timedelta

from benchmarks.measurement import post_json

FLAT_BETA_BINOMIAL = {"family": "beta_binomial", "prior": "flat"}
BULK_SIZE = 10_000
FIRST_OBSERVED_AT = datetime(2020, 1, 1, tzinfo=UTC)


def post_batches(server, batches, family="beta_binomial"):
    """Write `batches` in one bulk request, creating missing beliefs with `family` and a flat prior."""
    post_json(server, "/v1/observations", {"create": {"family": family, "prior": "flat"}, "batches": batches})


def create_beliefs(server, belief_count):
    """Create `belief_count` beta-binomial beliefs with one batch each, named b0, b1 and so on."""
    for start in range(0, belief_count, BULK_SIZE):
        indexes = range(start, min(belief_count, start + BULK_SIZE))
        post_batches(server, [{"belief": f"b{index}", "successes": 1, "trials": 2} for index in indexes])


def create_history(server, belief_name, family, batch_count, rng):
    """Create belief `belief_name` with `batch_count` random batches, observed one minute apart."""
    generate_batch = {"beta_binomial": _generate_binomial_batch, "normal": _generate_normal_batch}[family]
    bulk_size = min(batch_count // 100, BULK_SIZE)
    for start in range(0, batch_count, bulk_size):
        batches = [
            {"belief": belief_name, "key": f"k{index}", "observed_at": format_observed_at(index)}
            | generate_batch(rng)
            for index in range(start, start + bulk_size)
        ]
        post_batches(server, batches, family)


def format_observed_at(batch_index):
    """Return the `observed_at` timestamp that `create_history` assigns to batch `batch_index`."""
    return f"{FIRST_OBSERVED_AT + timedelta(minutes=batch_index):%Y-%m-%dT%H:%M:%SZ}"


def _generate_binomial_batch(rng):
    """Return a random batch of 20 trials."""
    return {"successes": rng.randint(0, 20), "trials": 20}


def _generate_normal_batch(rng):
    """Return the summary statistics of a random batch of 9 values."""
    return {"n": 9, "mean": rng.gauss(0, 1), "sd": rng.random()}
