"""The type of each JSON output, from which `sprayline schema` derives its JSON Schema."""

from typing import Any

from pydantic import TypeAdapter

from edge.common.errors import InputError
from edge.preflight.result import CheckResultJson
from ground.jobs.record_schema import ApplicationRecord
from ground.learning.evaluation import MaskEvaluation
from ground.learning.pipeline import LearnSummary
from ground.learning.prediction import ImageMasksSummary
from ground.learning.spot_map import SpotMapSummary
from ground.reports.summary_schema import RecordSummaryFile, VideoReplaySummaryFile
from ground.survey.scout import SurveySummary
from ground.training.graders.evaluation import GraderExportSummary
from ground.training.graders.prediction import GradeMapSummary, ImageGradesSummary
from ground.training.graders.training import GraderTrainingSummary
from ground.training.leaves.evaluation import LeafExportSummary, ScoredLeafExportSummary
from ground.training.leaves.prediction import DiagnosesSummary
from ground.training.leaves.training import LeafTrainingSummary
from ground.training.results import ModelEvaluation
from ground.training.segmenters.comparison import SweepSummary
from ground.training.segmenters.evaluation import SegmenterEvaluation, SegmenterExportSummary
from ground.training.segmenters.prediction import ImageStressSummary, StressMapSummary
from ground.training.segmenters.training import SegmenterTrainingSummary
from ground.trials.feature_table import ClassifierComparison
from ground.trials.ratio_analysis import RatioAnalysis
from ground.trials.trial import TrialDatasetSummary
from models.evaluation.image_dataset import GraderScores, ModelScores
from models.evaluation.mask_dataset import SegmentationScores
from sim.benchmarks.features import FeatureTiming
from sim.benchmarks.live import LiveBenchmarkResult
from sim.benchmarks.suite import BenchmarkSuiteResult
from sim.benchmarks.teaching import TeachingResult
from sim.replay.batch.schema import BatchSummary
from sim.sitl.fault_cases import SitlTrialJson
from sprayline.calibration_schema import CalibrationSummary

# A name is either a file that a command writes, or a command whose --json output has that type.
OUTPUT_TYPES: dict[str, Any] = {
    "summary.json": VideoReplaySummaryFile | RecordSummaryFile,
    "record.json": ApplicationRecord,
    "scout.json": SurveySummary,
    "season.json": BatchSummary,
    "calibrate": CalibrationSummary,
    "check": list[CheckResultJson],
    "learn": LearnSummary,
    "sitl": list[SitlTrialJson],
    "bench": BenchmarkSuiteResult | LiveBenchmarkResult | TeachingResult | dict[str, dict[str, FeatureTiming]],
    "plots": TrialDatasetSummary,
    "features": ClassifierComparison,
    "ratios": RatioAnalysis,
    "train": GraderTrainingSummary | SegmenterTrainingSummary | LeafTrainingSummary,
    "compare": dict[str, GraderScores] | dict[str, SegmentationScores] | dict[str, ModelScores] | SweepSummary,
    "evaluate": ModelEvaluation | SegmenterEvaluation | MaskEvaluation,
    "export": GraderExportSummary | SegmenterExportSummary | LeafExportSummary | ScoredLeafExportSummary,
    "predict": ImageGradesSummary
    | GradeMapSummary
    | ImageStressSummary
    | StressMapSummary
    | DiagnosesSummary
    | ImageMasksSummary
    | SpotMapSummary,
}


def build_json_schema(name: str) -> dict[str, Any]:
    if name not in OUTPUT_TYPES:
        raise InputError(f"There is no schema named {name!r}. Pass one of: {', '.join(OUTPUT_TYPES)}.")
    return TypeAdapter(OUTPUT_TYPES[name]).json_schema()
