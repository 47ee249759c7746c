"""Measure the calibration and the cost of the dynamic model. Run `python -m benchmarks.calibration`."""

import csv
import math
import time
from collections import defaultdict
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import expit, logit

from beliefdb.stats.analysis import evidence
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.dynamic import Period, PeriodFit, find_dispersed_change_point
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.model import Model, define_model
from beliefdb.stats.numerics import exact_sums

DATA_DIRECTORY = Path(__file__).parent / "data"
SEMMELWEIS_PATH = Path(__file__).parents[1] / "examples" / "semmelweis_monthly.csv"
KNOWN_CONSTANTS = {
    "normal_known_sd": {"sd": 1},
    "negative_binomial": {"successes": 2},
    "weibull_known_shape": {"shape": 2},
    "pareto": {"minimum": 1},
    "normal_known_mean": {"mean": 0},
}
PUBLIC_SERIES_FAMILIES = {
    "nile_flow": "normal",
    "new_haven_temperature": "normal",
    "lake_huron_level": "normal",
    "new_york_ozone": "lognormal",
    "london_male_christenings": "beta_binomial",
    "car_drivers_killed": "gamma_poisson",
    "van_drivers_killed": "gamma_poisson",
    "coal_mine_explosions": "gamma_poisson",
    "discoveries": "gamma_poisson",
    "lynx_trappings": "gamma_poisson",
}
LEVEL = 0.95
UNSCORED_PERIOD_COUNT = 6
NHS_MONTH_COUNT = 36
SIMULATION_COUNT = 200
SIMULATED_PERIOD_COUNT = 60
MICROSECONDS_PER_DAY = 86_400 * 10**6


class Series(NamedTuple):
    """A model, with one batch in each period."""

    model: Model
    periods: list[Period]
    batches: list


class Score(NamedTuple):
    """Whether a forecast's interval covered the observed value, and its log probability or density."""

    is_covered: bool
    log_score: float


def create_series(family_name, batches, dates=None):
    """Return the series of the JSON `batches` under a weak prior, at ISO `dates` or on consecutive days."""
    known = KNOWN_CONSTANTS.get(family_name)
    model = define_model(family_name, known, "flat" if family_name == "beta_binomial" else "jeffreys")
    if dates is None:
        starts = [index * MICROSECONDS_PER_DAY for index in range(len(batches))]
    else:
        starts = [int(datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()) * 10**6 for date in dates]
    batches = [msgspec.convert(batch, model.family.batch_type) for batch in batches]
    statistics = map(model.family.summarize_batch, batches)
    return Series(model, list(map(Period, starts, statistics, strict=True)), batches)


def read_rows(path):
    """Return the rows of the CSV file at `path`."""
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def create_monthly_series(rows, successes_column, trials_column):
    """Return the `beta_binomial` series of `rows`, which have a `month` column."""
    rows = sorted(rows, key=lambda row: row["month"])
    batches = [{"successes": int(row[successes_column]), "trials": int(row[trials_column])} for row in rows]
    return create_series("beta_binomial", batches, [f"{row['month']}-01" for row in rows])


def load_semmelweis():
    """Return the series of maternal deaths in Vienna."""
    return create_monthly_series(read_rows(SEMMELWEIS_PATH), "deaths", "births")


def load_nhs_trusts():
    """Return the series of each trust that reported every month."""
    rows_by_trust = defaultdict(list)
    for row in read_rows(DATA_DIRECTORY / "nhs_ae_monthly.csv"):
        rows_by_trust[row["org_code"]].append(row)
    complete_trusts = [rows for rows in rows_by_trust.values() if len(rows) == NHS_MONTH_COUNT]
    return [create_monthly_series(rows, "breaches", "attendances") for rows in complete_trusts]


def load_public_series(name):
    """Return the series `name` of public_series.csv."""
    rows = [row for row in read_rows(DATA_DIRECTORY / "public_series.csv") if row["series"] == name]
    if rows[0]["trials"]:
        batches = [{"successes": int(row["value"]), "trials": int(row["trials"])} for row in rows]
    else:
        batches = [{"values": [float(row["value"])]} for row in rows]
    return create_series(PUBLIC_SERIES_FAMILIES[name], batches, [row["date"] for row in rows])


def score_forecasts(series):
    """Return the one-step-ahead scores of the constant model, and those of `auto`.

    `auto` chooses between the models anew for each period, from the earlier periods only.
    """
    model, periods, batches = series
    fit = PeriodFit(model, periods)
    constant_summaries, dynamic_summaries = (fit.summarize_periods(LEVEL, flag) for flag in (False, True))
    prefixes = list(accumulate((period.statistics for period in periods), exact_sums.add_statistics))
    constant_scores, auto_scores = [], []
    for index in range(UNSCORED_PERIOD_COUNT, len(periods)):
        start, statistics = periods[index]
        log_score = evidence.log_evidence(model, prefixes[index - 1], statistics, batches[index])
        score = Score(is_covered(constant_summaries[index]), log_score)
        constant_scores.append(score)
        if PeriodFit(model, periods[:index]).rejects_constant:
            log_score, _ = fit.score_batch(start, statistics, batches[index])
            score = Score(is_covered(dynamic_summaries[index]), log_score)
        auto_scores.append(score)
    return constant_scores, auto_scores


def is_covered(summary):
    """Return whether the period's observed value is in its prediction interval."""
    low, high = summary.predictive_interval
    return low <= summary.mle <= high


def simulate_counts(rng, probabilities, trials):
    """Return a `beta_binomial` series with one period for each of `probabilities`."""
    counts = rng.binomial(trials, probabilities).tolist()
    return create_series("beta_binomial", [{"successes": count, "trials": trials} for count in counts])


def simulate_series(rng, family_name, size, offsets):
    """Return a series with `size` observations a period, whose parameter has `offsets` on the link scale."""
    if family_name == "beta_binomial":
        return simulate_counts(rng, expit(logit(0.1) + offsets), size)
    if family_name == "gamma_poisson":
        batches = [
            {"events": count, "exposure": size} for count in rng.poisson(size * np.exp(offsets)).tolist()
        ]
        return create_series(family_name, batches)
    shape = len(offsets), size
    offsets = offsets[:, None]
    match family_name:
        case "gamma_exponential":
            values = rng.exponential(size=shape) / np.exp(offsets)
        case "weibull_known_shape":
            values = rng.weibull(2, shape) / np.exp(offsets / 2)
        case "pareto":
            values = 1 + rng.pareto(3 * np.exp(offsets), shape)
        case "negative_binomial":
            values = rng.negative_binomial(2, expit(logit(0.3) + offsets), shape)
        case "normal_known_mean":
            values = rng.normal(0, np.exp(offsets / 2), shape)
        case "lognormal":
            values = np.exp(rng.normal(offsets, size=shape))
        case _:
            values = rng.normal(offsets, size=shape)
    return create_series(family_name, [{"values": row} for row in values.tolist()])


def find_change_point(series, fit):
    """Return the posterior of the change's location and its log Bayes factor, as `auto` gives them."""
    if fit.rejects_constant:
        return find_dispersed_change_point(series.model, series.periods)
    return evidence.find_change_point(series.model, [period.statistics for period in series.periods])


def count_periods_to_detection(rng, steady_count):
    """Return the periods until P(p > 5%) > 0.95 under `auto`, after a step from 2% to 8% at 200 trials."""
    max_delay = 40
    model, periods, _ = simulate_counts(rng, [0.02] * steady_count + [0.08] * max_delay, 200)
    prefixes = list(accumulate((period.statistics for period in periods), exact_sums.add_statistics))
    for delay in range(1, max_delay + 1):
        fit = PeriodFit(model, periods[: steady_count + delay])
        if fit.rejects_constant:
            posterior = Posterior(fit.current_model, model.family.create_empty_statistics())
        else:
            posterior = Posterior(model, prefixes[steady_count + delay - 1])
        _, marginal = posterior.get_marginal()
        if marginal.ccdf(0.05) > 0.95:
            return delay
    return math.inf


def print_header(*titles):
    """Print the header of a Markdown table."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report_forecasts():
    """Print the coverage and the mean log score on each public data set."""
    print_header(
        "Series", "Family", "Forecasts", "`constant`: coverage", "Log score", "`auto`: coverage", "Log score"
    )
    data_sets = {"nhs_ae_monthly": load_nhs_trusts(), "semmelweis_monthly": [load_semmelweis()]}
    data_sets |= {name: [load_public_series(name)] for name in PUBLIC_SERIES_FAMILIES}
    for name, series_list in data_sets.items():
        # The axes are the model, the forecast and the field of `Score`.
        scores = np.concatenate([np.array(score_forecasts(series)) for series in series_list], axis=1)
        cells = []
        for coverage, log_score in scores.mean(axis=1):
            cells += [f"{coverage:.1%}", f"{log_score:.2f}"]
        print_row(f"`{name}`", f"`{series_list[0].model.family.name}`", f"{scores.shape[1]:,}", *cells)


def report_false_alarms():
    """Print how often `auto` reports a change or a surprise in simulated series that have no change."""
    print_header(
        "Family",
        "Size of a period",
        "Steady: stays `constant`",
        "Overdispersed: surprise under 0.01",
        "Overdispersed: change with log Bayes factor over 3",
    )
    cases = [
        ("beta_binomial", 200),
        ("beta_binomial", 20_000),
        ("gamma_poisson", 50),
        ("gamma_exponential", 20),
    ]
    cases += [("normal_known_sd", 20), ("normal", 1), ("normal", 20), ("lognormal", 20)]
    for family_name, size in cases:
        rng = np.random.default_rng(0)
        stays_constant, is_surprising, has_change = [], [], []
        for _ in range(SIMULATION_COUNT):
            steady = simulate_series(rng, family_name, size, np.zeros(SIMULATED_PERIOD_COUNT))
            stays_constant.append(not PeriodFit(steady.model, steady.periods).rejects_constant)
            series = simulate_series(rng, family_name, size, rng.normal(0, 0.4, SIMULATED_PERIOD_COUNT))
            fit = PeriodFit(series.model, series.periods)
            summaries = fit.summarize_periods(LEVEL, fit.rejects_constant)
            is_surprising += [
                summary.surprise < 0.01 for summary in summaries if summary.surprise is not None
            ]
            has_change.append(find_change_point(series, fit)[1] > 3)
        rates = [f"{fmean(flags):.1%}" for flags in (stays_constant, is_surprising, has_change)]
        print_row(f"`{family_name}`", f"{size:,}", *rates)


def report_changes():
    """Print how soon `auto` follows a step, and where it locates Semmelweis's change."""
    print_header("Steady periods before a step from 2% to 8%", "Median periods until P(p > 5%) > 0.95")
    for steady_count in (12, 50, 200):
        rng = np.random.default_rng(0)
        print_row(steady_count, median(count_periods_to_detection(rng, steady_count) for _ in range(51)))
    series = load_semmelweis()
    probabilities, log_bayes_factor = find_dispersed_change_point(series.model, series.periods)
    date = datetime.fromtimestamp(series.periods[probabilities.argmax() + 1].start / 10**6, UTC)
    print(
        f"\nSemmelweis's likeliest change is {date:%Y-%m}, with probability {probabilities.max():.2f} "
        f"and log Bayes factor {log_bayes_factor:.1f}."
    )


def compute_trend(series):
    """Fit `series`, and summarize its periods under `auto`."""
    fit = PeriodFit(series.model, series.periods)
    return fit.summarize_periods(LEVEL, fit.rejects_constant)


def compute_prediction(series):
    """Fit `series`, and return the interval for a period like its last under `auto`."""
    model, periods, _ = series
    fit = PeriodFit(model, periods)
    totals = model.family.create_empty_statistics()
    if fit.rejects_constant:
        model = fit.forecast_model
    else:
        for period in periods:
            exact_sums.add_in_place(totals, period.statistics)
    target = PredictionTarget(trials=periods[-1].statistics.get("trials"))
    predictive = model.family.get_predictive(model.prior, totals, target)
    return [predictive.quantile((1 - LEVEL) / 2, upper) for upper in (False, True)]


def measure_cpu_milliseconds(function, series):
    """Return the median CPU time of five calls of `function(series)`."""
    durations = []
    for _ in range(5):
        start_time = time.process_time()
        function(series)
        durations.append(time.process_time() - start_time)
    return 1000 * median(durations)


def report_costs():
    """Print the CPU time of the statistics for a trend and for a prediction over 400 periods."""
    print_header("Family", "Size of a period", "Steady: trend", "Prediction", "Drifting: trend", "Prediction")
    for family_name, size in [
        ("beta_binomial", 200),
        ("beta_binomial", 20_000),
        ("gamma_poisson", 2),
        ("normal", 1),
    ]:
        rng = np.random.default_rng(0)
        drifting_offsets = rng.normal(0, 0.05, 400).cumsum() + rng.normal(0, 0.1, 400)
        cells = []
        for offsets in (np.zeros(400), drifting_offsets):
            series = simulate_series(rng, family_name, size, offsets)
            for function in (compute_trend, compute_prediction):
                cells.append(f"{measure_cpu_milliseconds(function, series):.0f} ms")
        print_row(f"`{family_name}`", f"{size:,}", *cells)


def run_benchmark():
    """Print all the tables."""
    report_forecasts()
    report_false_alarms()
    report_changes()
    report_costs()


if __name__ == "__main__":
    run_benchmark()
