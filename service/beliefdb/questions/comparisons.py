"""Compare one parameter across several beliefs, as the arms of an experiment."""

from msgspec.structs import replace

from beliefdb.errors import Invalid
from beliefdb.ledger.read.views import BeliefSnapshot, get_shared_display
from beliefdb.questions.allocations import check_sample_ratio, find_arm_index
from beliefdb.questions.arms import Arm, get_marginals_by_name, is_log_of_median, load_arms
from beliefdb.questions.comparison_warnings import (
    describe_data_conflict,
    describe_improper_arm,
    describe_leader_disagreement,
)
from beliefdb.questions.decisions import (
    convert_to_log_margins,
    create_pending_decision,
    decide_experiment,
    find_decision_obstacle,
)
from beliefdb.questions.schemas import ComparisonRequest, Margins
from beliefdb.schemas.responses import ArmContrast, ComparisonResponse, ComparisonResult
from beliefdb.stats.analysis.comparison import compare_marginals
from beliefdb.stats.analysis.contrasts import check_contrast_level
from beliefdb.stats.analysis.control_contrasts import ControlContrasts
from beliefdb.stats.analysis.sample_summaries import is_logarithmic_parameter
from beliefdb.stats.analysis.sequential_test import SampleSummary
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.stats.numerics.transforms import LOGIT


@translate_arithmetic_errors()
def compare_beliefs(
    snapshots: list[BeliefSnapshot], request: ComparisonRequest, level: float
) -> ComparisonResponse:
    """Return each belief's probability of being best, its contrast with the control, and the decision."""
    if len(snapshots) < 2:
        raise Invalid(f"a comparison needs at least 2 beliefs, and there are {len(snapshots)}")
    check_contrast_level(level)
    names = [snapshot.head.name for snapshot in snapshots]
    control_index = 0 if request.control is None else find_arm_index(names, request.control, "control")
    sample_ratio = None if request.allocation is None else check_sample_ratio(snapshots, request.allocation)
    parameter, arms = load_arms(snapshots, request.parameter)
    maximize = request.goal == "max"
    margins = request.margin if isinstance(request.margin, Margins) else Margins(difference=request.margin)
    summaries = {arm.name: arm.summarize_data(parameter) for arm in arms}
    results = _build_results(arms, summaries, maximize)
    is_log_median = is_log_of_median(arms, parameter)
    contrasts = _compute_contrasts(arms, control_index, parameter, margins, maximize, level)

    disagreement = describe_leader_disagreement(arms, parameter, maximize)
    warnings = [disagreement, describe_improper_arm(arms), describe_data_conflict(arms, summaries)]
    if sample_ratio and sample_ratio.p_value is None:
        warnings.append("The allocation was not checked, because that needs counts of trials or values.")

    decision = decide_experiment(
        summaries, maximize, level, convert_to_log_margins(margins) if is_log_median else margins
    )
    obstacle = find_decision_obstacle(snapshots, parameter, not request.parameter)
    # Leaders that are not yet established often disagree by chance, which more data resolves.
    if disagreement and not request.parameter and decision.status != "continue":
        obstacle = obstacle or "the mean and the median disagree; choose one with parameter"
    if sample_ratio and sample_ratio.mismatch:
        obstacle = "the sample sizes do not match the allocation; check the assignment and the logging"

    response = ComparisonResponse(
        parameter=parameter,
        is_proportion=any(arm.marginal and arm.marginal.get_transform() is LOGIT for arm in arms),
        is_log_median=is_log_median,
        display=get_shared_display(snapshots),
        goal=request.goal,
        level=level,
        control=names[control_index],
        decision=create_pending_decision(obstacle, needs_more_data=False) if obstacle else decision,
        results=results,
        contrasts=contrasts,
        sample_ratio=sample_ratio,
        warnings=list(filter(None, warnings)),
    )
    if len(contrasts) > 1:
        return response
    return replace(response, difference=contrasts[0].difference, ratio=contrasts[0].ratio)


def _build_results(
    arms: list[Arm], summaries: dict[str, SampleSummary | None], maximize: bool
) -> list[ComparisonResult]:
    """Return the result of each of `arms`. An improper one with data leaves no probability defined."""
    is_defined = not any(arm.is_improper_with_data for arm in arms)
    scores = {}
    if is_defined:
        marginals = get_marginals_by_name(arms)
        probabilities, losses = compare_marginals(list(marginals.values()), maximize)
        scores = dict(zip(marginals, zip(probabilities, losses, strict=True), strict=True))
    observed_marginals = get_marginals_by_name(arms, requires_data=True)
    probabilities_with_data = {}
    if is_defined and 2 <= len(observed_marginals) < len(arms):
        probabilities, _ = compare_marginals(list(observed_marginals.values()), maximize)
        probabilities_with_data = dict(zip(observed_marginals, probabilities, strict=True))
    results = []
    for arm in arms:
        probability, loss = scores.get(arm.name, (0.0 if is_defined else None, None))
        summary = summaries[arm.name]
        results.append(
            ComparisonResult(
                **arm.snapshot.get_receipt_fields(),
                has_data=arm.snapshot.has_data,
                observed=None if summary is None else float(summary.estimate),
                probability_best=probability,
                expected_loss=loss,
                probability_best_with_data=probabilities_with_data.get(arm.name),
            )
        )
    return results


def _compute_contrasts(
    arms: list[Arm], control_index: int, parameter: str, margins: Margins, maximize: bool, level: float
) -> list[ArmContrast]:
    """Return the contrast of every other arm with the control. One that cannot be computed is None."""
    calculator = ratio_calculator = _create_calculator(arms, control_index, level)
    if is_log_of_median(arms, parameter):
        # A ratio of logarithms depends on the unit, but that of the medians does not.
        _, median_arms = load_arms([arm.snapshot for arm in arms], "median")
        ratio_calculator = _create_calculator(median_arms, control_index, level)
    elif is_logarithmic_parameter(arms[control_index].snapshot.head.model.family, parameter):
        if margins.ratio is not None:
            raise Invalid(
                f"margin.ratio does not apply to {parameter}, whose ratio depends on the unit of the values; "
                "expected margin.difference, or a parameter that is not a logarithm"
            )
        ratio_calculator = None
    others = arms[:control_index] + arms[control_index + 1 :]
    names = get_marginals_by_name(others)
    differences, ratios = {}, {}
    if calculator:
        differences = dict(
            zip(
                names,
                calculator.compute_contrasts(is_ratio=False, margin=margins.difference, upper_tail=maximize),
                strict=True,
            )
        )
    if ratio_calculator:
        ratios = dict(
            zip(
                names,
                ratio_calculator.compute_contrasts(is_ratio=True, margin=margins.ratio, upper_tail=maximize),
                strict=True,
            )
        )
    return [
        ArmContrast(name=arm.name, difference=differences.get(arm.name), ratio=ratios.get(arm.name))
        for arm in others
    ]


def _create_calculator(arms: list[Arm], control_index: int, level: float) -> ControlContrasts | None:
    """Return the calculator for the other `arms` that have a marginal, or None if the control has none."""
    control = arms[control_index].marginal
    if control is None:
        return None
    others = get_marginals_by_name(arms[:control_index] + arms[control_index + 1 :])
    return ControlContrasts(control, list(others.values()), level)
