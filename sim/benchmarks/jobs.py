"""Fly seeded jobs in the simulator, and aggregate where the liquid landed."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ground.jobs.dose_forecast import TARGET_ACCURATE_FRACTION
from sim.scenarios.evaluation import ScenarioResult, run_scenario
from sim.scenarios.scenario import BOOM_PRESETS, Scenario, make_scenario


@dataclass(frozen=True)
class JobBatchStatistics:
    """Ground is accurate if it received its prescribed rate to within 10%."""

    job_count: int
    sortie_end_counts: dict[str, int]  # by the reason that the sortie ended
    outside_drop_count: int
    min_clearance_m: float  # from any drop to forbidden ground
    accurate_fraction: float  # of the scored area of all jobs
    min_accurate_fraction: float
    on_target_job_count: int  # jobs that reach TARGET_ACCURATE_FRACTION
    mean_overlap_fraction: float  # of the treated area
    max_overlap_fraction: float
    mean_treated_fraction: float  # of the allowed area
    forecast_bias: float  # the mean, over jobs, of the forecast accurate fraction less the simulated one
    max_forecast_error: float


def run_seeded_jobs(seeds: range, boom_preset_name: str) -> Iterator[tuple[Scenario, ScenarioResult]]:
    for seed in seeds:
        scenario = make_scenario(seed, BOOM_PRESETS[boom_preset_name])
        with tempfile.TemporaryDirectory() as directory:
            outcome = run_scenario(scenario, Path(directory))
        yield scenario, outcome


def compute_batch_statistics(outcomes: Sequence[ScenarioResult]) -> JobBatchStatistics:
    accurate_fractions = [outcome.within_tolerance_fraction for outcome in outcomes]
    overlap_fractions = [outcome.double_sprayed_fraction for outcome in outcomes]
    scored_areas_m2 = [outcome.evaluated_area_m2 for outcome in outcomes]
    forecast_errors = [outcome.forecast_fraction - outcome.within_tolerance_fraction for outcome in outcomes]
    return JobBatchStatistics(
        job_count=len(outcomes),
        sortie_end_counts=dict(Counter(reason for outcome in outcomes for reason in outcome.end_reasons)),
        outside_drop_count=sum(outcome.outside_droplet_count for outcome in outcomes),
        min_clearance_m=min(outcome.min_clearance_m for outcome in outcomes),
        accurate_fraction=float(np.average(accurate_fractions, weights=scored_areas_m2)),
        min_accurate_fraction=min(accurate_fractions),
        on_target_job_count=sum(fraction >= TARGET_ACCURATE_FRACTION for fraction in accurate_fractions),
        mean_overlap_fraction=float(np.mean(overlap_fractions)),
        max_overlap_fraction=max(overlap_fractions),
        mean_treated_fraction=float(np.mean([outcome.treated_fraction for outcome in outcomes])),
        forecast_bias=float(np.mean(forecast_errors)),
        max_forecast_error=max(map(abs, forecast_errors)),
    )
