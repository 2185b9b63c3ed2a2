"""Comparison of a trial's treatments by one-way ANOVA and Fisher's least significant difference (LSD)."""

from itertools import combinations
from string import ascii_lowercase

import numpy as np
from scipy import stats
from typing_extensions import TypedDict

from models.errors import ModelError

SIGNIFICANCE_LEVEL = 0.05
MAX_TREATMENT_COUNT = len(ascii_lowercase)


class TreatmentStatistics(TypedDict):
    rate: float
    plots: int
    min: float
    max: float
    mean: float
    cv: float | None  # The coefficient of variation.
    letters: str  # Treatments that share a letter do not differ significantly.


class AnovaResult(TypedDict):
    f: float
    freedom: tuple[int, int]  # The degrees of freedom between and within treatments.
    p: float
    lsd: float | None  # None if the plot counts are unequal, because each pair then has its own.
    rates: list[TreatmentStatistics]


def compare_treatments(nitrogen_rates: np.ndarray, values: np.ndarray) -> AnovaResult:
    """Both arrays have an entry per plot. No pair of treatments differs unless the F test is significant."""
    rates = np.unique(nitrogen_rates)
    groups = [values[nitrogen_rates == rate] for rate in rates]
    between_dof = len(rates) - 1
    within_dof = len(values) - len(rates)
    if min(between_dof, within_dof) < 1 or len(rates) > MAX_TREATMENT_COUNT:
        raise ModelError(
            f"{len(values)} plots at {len(rates)} nitrogen rates cannot be compared. "
            f"ANOVA needs 2 to {MAX_TREATMENT_COUNT} rates, with more than one plot at some."
        )
    counts = np.array([len(group) for group in groups], float)
    means = np.array([group.mean() for group in groups])
    between_sum_of_squares = counts @ (means - values.mean()) ** 2
    within_sum_of_squares = sum(len(group) * group.var() for group in groups)
    # The lower bound avoids division by zero when replicates are identical, such as plots without purple leaves.
    mean_square_error = max(within_sum_of_squares / within_dof, 1e-20)
    f_statistic = between_sum_of_squares / between_dof / mean_square_error
    p_value = stats.f.sf(f_statistic, between_dof, within_dof)

    critical_t = stats.t.isf(SIGNIFICANCE_LEVEL / 2, within_dof)
    pairwise_lsd = critical_t * np.sqrt(mean_square_error * (1 / counts + 1 / counts[:, None]))
    is_different = (np.abs(means - means[:, None]) > pairwise_lsd) & (p_value < SIGNIFICANCE_LEVEL)
    letters = _assign_letters(means, is_different)
    return AnovaResult(
        f=float(f_statistic),
        freedom=(between_dof, within_dof),
        p=float(p_value),
        lsd=float(pairwise_lsd[0, 0]) if len(set(counts)) == 1 else None,
        rates=[_summarize_treatment(rate, groups[index], letters[index]) for index, rate in enumerate(rates.tolist())],
    )


def _summarize_treatment(rate: float, values: np.ndarray, letters: str) -> TreatmentStatistics:
    mean = float(values.mean())
    return TreatmentStatistics(
        rate=rate,
        plots=len(values),
        min=float(values.min()),
        max=float(values.max()),
        mean=mean,
        cv=float(values.std(ddof=1) / mean) if len(values) > 1 and mean > 0 else None,
        letters=letters,
    )


def _assign_letters(means: np.ndarray, is_different: np.ndarray) -> list[str]:
    """Build a compact letter display: each letter marks a maximal set of treatments of which no two differ.

    The highest mean gets `a`. Letters after `z` repeat with primes.
    """
    groups = {frozenset(range(len(means)))}
    for pair in combinations(range(len(means)), 2):
        if is_different[pair]:
            candidates = {group - {index} if group.issuperset(pair) else group for group in groups for index in pair}
            groups = {group for group in candidates if not any(group < other for other in candidates)}
    letters = [""] * len(means)
    for rank, group in enumerate(sorted(groups, key=lambda group: sorted(-means[list(group)]))):
        prime_count, letter_index = divmod(rank, len(ascii_lowercase))
        for index in group:
            letters[index] += ascii_lowercase[letter_index] + "'" * prime_count
    return letters
