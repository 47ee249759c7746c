"""Record Prometheus metrics, and aggregate them across the processes of a server.

Each process periodically writes a snapshot of its metrics to a shared directory, and a scrape sums the
snapshots. The multiprocess mode of prometheus_client is not used, because it takes a tenth of a read's time.
"""

import os
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, zip_longest
from pathlib import Path
from threading import Lock, Thread
from typing import Any, NamedTuple

import msgspec
lazy from prometheus_client import core, generate_latest

METRICS_DIRECTORY_ENV_VAR = "_BELIEFDB_METRICS"
METRICS_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SNAPSHOT_INTERVAL_SECONDS = 0.5
# An older snapshot is assumed to belong to a process that has exited.
_STALE_SNAPSHOT_SECONDS = 10 * _SNAPSHOT_INTERVAL_SECONDS

# A metric's name, followed by the values of its labels.
type SeriesKey = tuple[str, ...]
# The sum of the recorded values, followed by the non-cumulative count of each bucket, ending with +Inf.
type SeriesValues = list[float]
type Snapshot = list[tuple[SeriesKey, SeriesValues]]

_series: dict[SeriesKey, SeriesValues] = {}
_series_lock = Lock()
_snapshot_file_lock = Lock()


class Metric(NamedTuple):
    """Define a counter, a gauge or, if it has `bucket_bounds`, a histogram."""

    name: str
    description: str
    label_names: tuple[str, ...] = ()
    bucket_bounds: tuple[float, ...] = ()

    def record_value(self, value: float, *label_values: str) -> None:
        """Add `value` to the sum of the series with `label_values`, and increment its bucket's count."""
        key = (self.name, *label_values)
        with _series_lock:
            series_values = _series.get(key)
            if series_values is None:
                series_values = _series[key] = [0] * (len(self.bucket_bounds) + 2)
            series_values[0] += value
            series_values[1 + bisect_left(self.bucket_bounds, value)] += 1


REQUEST_SECONDS = Metric(
    "beliefdb_request_seconds",
    "Request duration in seconds.",
    label_names=("method", "route", "status"),
    bucket_bounds=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)
ERROR_COUNT = Metric("beliefdb_refusals_total", "Rejected requests, by error code.", label_names=("code",))
COMMIT_SIZE = Metric(
    "beliefdb_commit_writes",
    "Number of writes per commit.",
    bucket_bounds=(1, 2, 4, 8, 16, 32, 64, 128, 256),
)
WAITING_WRITES = Metric("beliefdb_waiting_writes", "Writes that wait for a commit.")
_WAITING_WRITES_KEY = (WAITING_WRITES.name,)


def get_shared_path(file_name: str) -> Path | None:
    """Return the path of a temporary file that the server's processes share, or None outside a server."""
    directory = os.environ.get(METRICS_DIRECTORY_ENV_VAR)
    return Path(directory, file_name) if directory else None


def start_snapshot_writer() -> None:
    """Start a daemon thread that periodically writes this process's snapshot, for `beliefdb serve`."""

    def write_snapshots() -> None:
        """Write a snapshot at every interval until the process exits."""
        while True:
            _write_snapshot()
            time.sleep(_SNAPSHOT_INTERVAL_SECONDS)

    Thread(target=write_snapshots, daemon=True).start()


def render_metrics() -> bytes:
    """Return the metrics of all the server's processes in the Prometheus text format."""
    return generate_latest(_Collector())


class _Collector:
    """Implement the collector interface of prometheus_client."""

    def collect(self) -> Iterator[Any]:
        """Yield one metric family per metric, summed over all processes."""
        series = _aggregate_series()
        yield _build_histogram_family(REQUEST_SECONDS, series)
        yield _build_counter_family(ERROR_COUNT, series)
        yield _build_histogram_family(COMMIT_SIZE, series)
        waiting_write_count = series[_WAITING_WRITES_KEY][0]
        yield core.GaugeMetricFamily(WAITING_WRITES.name, WAITING_WRITES.description, waiting_write_count)


def _build_histogram_family(metric: Metric, series: dict[SeriesKey, SeriesValues]) -> Any:
    """Return the histogram family of `metric`, with cumulative bucket counts from `series`."""
    family = core.HistogramMetricFamily(metric.name, metric.description, labels=metric.label_names)
    bounds = [*map(str, metric.bucket_bounds), "+Inf"]
    for (name, *label_values), (total, *bucket_counts) in series.items():
        if name == metric.name:
            buckets = list(zip(bounds, accumulate(bucket_counts), strict=True))
            family.add_metric(label_values, buckets, total)
    return family


def _build_counter_family(metric: Metric, series: dict[SeriesKey, SeriesValues]) -> Any:
    """Return the counter family of `metric`, with values from `series`."""
    family = core.CounterMetricFamily(metric.name, metric.description, labels=metric.label_names)
    for (name, *label_values), (total, *_) in series.items():
        if name == metric.name:
            family.add_metric(label_values, total)
    return family


def _aggregate_series() -> dict[SeriesKey, SeriesValues]:
    """Return the element-wise sum of each series over all processes, sorted by key."""
    totals: dict[SeriesKey, SeriesValues] = defaultdict(list, {_WAITING_WRITES_KEY: [0]})
    for key, values in _iter_process_series():
        totals[key] = list(map(sum, zip_longest(totals[key], values, fillvalue=0)))
    return dict(sorted(totals.items()))


def _iter_process_series() -> Iterator[tuple[SeriesKey, SeriesValues]]:
    """Yield the series of every process, or only those of this one if no metrics directory is set."""
    directory = os.environ.get(METRICS_DIRECTORY_ENV_VAR)
    if not directory:
        yield from _decode_snapshot(_encode_snapshot())
        return
    _write_snapshot()
    for path in Path(directory).glob("*.json"):
        is_stale = time.time() - path.stat().st_mtime > _STALE_SNAPSHOT_SECONDS
        for key, values in _decode_snapshot(path.read_bytes()):
            # The counters and histograms of an exited process still count, but it has no waiting writes.
            if not (is_stale and key == _WAITING_WRITES_KEY):
                yield key, values


def _write_snapshot() -> None:
    """Atomically replace this process's snapshot file. Ignore an I/O error or an unset metrics directory."""
    with _snapshot_file_lock, suppress(OSError, KeyError):
        temporary_path = Path(os.environ[METRICS_DIRECTORY_ENV_VAR], f"{os.getpid()}.tmp")
        # The operating system's cleanup of temporary files can delete the directory.
        temporary_path.parent.mkdir(0o700, exist_ok=True)
        temporary_path.write_bytes(_encode_snapshot())
        temporary_path.replace(temporary_path.with_suffix(".json"))


def _encode_snapshot() -> bytes:
    """Return this process's series as JSON."""
    with _series_lock:
        return msgspec.json.encode(list(_series.items()))


def _decode_snapshot(snapshot_json: bytes) -> Snapshot:
    """Parse the output of `_encode_snapshot`."""
    return msgspec.json.decode(snapshot_json, type=list[tuple[SeriesKey, SeriesValues]])
