"""Write during injected faults, and check that no write is lost or duplicated. Power loss is not tested."""

import argparse
import sys
from contextlib import nullcontext

from faults.runner import run_fault_test
from tests.support import postgres

BACKENDS = ["sqlite", "postgres"]
MAX_PRINTED_VIOLATIONS = 20


def parse_arguments():
    """Return the command-line options."""
    parser = argparse.ArgumentParser(prog="make faults", description=__doc__)
    parser.add_argument("--writes", type=int, default=500_000, help="minimum acknowledged writes per backend")
    parser.add_argument("--faults", type=int, default=100, help="minimum injected faults per backend")
    parser.add_argument("--seed", type=int, default=1, help="seed for the choice of requests and faults")
    parser.add_argument("--only", choices=BACKENDS, help="test only this backend")
    return parser.parse_args()


def print_result(backend, result):
    """Print the counts and the first violations of the `result` for `backend`."""
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in result.outcome_counts.most_common())
    print(f"{backend}: {result.elapsed_seconds:.0f} s; writes: {outcomes}; reads: {result.read_count:,}")
    print(f"faults: {dict(result.fault_counts)}")
    for violation in result.violations[:MAX_PRINTED_VIOLATIONS]:
        print(f"{violation.type}: {violation.detail}")
    print(f"violations: {len(result.violations)}", flush=True)


def main():
    """Run the harness on each selected backend, and exit with status 1 if it finds a violation."""
    options = parse_arguments()
    backends = [options.only] if options.only else BACKENDS
    violation_count = 0
    for backend in backends:
        database = postgres.provide_fault_database() if backend == "postgres" else nullcontext((None, None))
        with database as (database_url, postgres_cluster):
            result = run_fault_test(
                database_url,
                postgres_cluster,
                min_writes=options.writes,
                min_faults=options.faults,
                seed=options.seed,
            )
        print_result(backend, result)
        violation_count += len(result.violations)
    sys.exit(1 if violation_count else 0)


if __name__ == "__main__":
    main()
