"""Latency statistics for each processing stage, in constant memory."""

import math
from collections import Counter, defaultdict
from time import perf_counter

import numpy as np

BINS_PER_LOG_UNIT = 50  # percentiles are accurate to 1%
BATCH_SIZE = 1000
MIN_DURATION_S = 1e-8


class LatencyHistogram:
    """A logarithmic histogram of durations for each stage. Samples are binned in batches, to keep recording cheap."""

    def __init__(self) -> None:
        self._pending_s: dict[str, list[float]] = defaultdict(list)
        self._bin_counts: dict[str, Counter[int]] = defaultdict(Counter)
        self._max_s: dict[str, float] = defaultdict(float)
        self._total_s: dict[str, float] = defaultdict(float)

    def record_duration(self, stage: str, duration_s: float) -> None:
        pending_s = self._pending_s[stage]
        pending_s.append(duration_s)
        if len(pending_s) >= BATCH_SIZE:
            self._flush_pending(stage)

    def record_elapsed(self, stage: str, started_s: float) -> float:
        """Record and return the time elapsed since `started_s`, a reading of `perf_counter`."""
        duration_s = perf_counter() - started_s
        self.record_duration(stage, duration_s)
        return duration_s

    def compute_statistics(self) -> dict[str, dict[str, float]]:
        """Return each stage's sample count, and its mean, median, 99th percentile and maximum in milliseconds."""
        return {stage: self._compute_stage_statistics(stage) for stage in self._pending_s}

    def _flush_pending(self, stage: str) -> None:
        durations_s = np.array(self._pending_s[stage])
        self._pending_s[stage] = []
        bin_indices = np.rint(BINS_PER_LOG_UNIT * np.log(np.maximum(durations_s, MIN_DURATION_S)))
        self._bin_counts[stage].update(bin_indices.astype(int).tolist())
        self._total_s[stage] += float(durations_s.sum())
        self._max_s[stage] = float(durations_s.max(initial=self._max_s[stage]))

    def _compute_stage_statistics(self, stage: str) -> dict[str, float]:
        self._flush_pending(stage)
        sample_count = self._bin_counts[stage].total()
        max_s = self._max_s[stage]
        durations_s = {
            "mean_ms": self._total_s[stage] / sample_count,
            "p50_ms": min(self._find_duration_at_rank_s(stage, 0.5 * sample_count), max_s),
            "p99_ms": min(self._find_duration_at_rank_s(stage, 0.99 * sample_count), max_s),
            "worst_ms": max_s,
        }
        return {"count": sample_count, **{key: round(duration_s * 1e3, 4) for key, duration_s in durations_s.items()}}

    def _find_duration_at_rank_s(self, stage: str, rank: float) -> float:
        for bin_index, sample_count in sorted(self._bin_counts[stage].items()):
            rank -= sample_count
            if rank <= 0:
                return math.exp(bin_index / BINS_PER_LOG_UNIT)
        return math.inf
