"""Checks of the spray model: its held-out scores, and the ground that one decision spans."""

from edge.preflight.result import NOT_TESTED, PASS, CheckResult
from models.spray.fallow_preset import FallowPreset
from models.spray.frame_classifier import FrameClassifier
from models.spray.quality import MIN_BALANCED_ACCURACY, compute_decision_span_m, is_better_than_chance
from models.spray.serialization import SprayClassifier

REPORTED_SCORES = ("balanced_accuracy", "accuracy")
NO_MODEL_RESULT = CheckResult(
    "models",
    PASS,
    "The job sprays everywhere, so it needs no model or camera. Nothing watches for people, animals or vehicles.",
)


def check_model_scores(model: SprayClassifier) -> CheckResult:
    if isinstance(model, FallowPreset):
        detail = "The fallow preset sprays every green plant. Try it on this field's images with `sprayline predict`."
        return CheckResult("model scores", NOT_TESTED, detail)
    is_usable = is_better_than_chance(model)
    if is_usable is None:
        detail = "The model has no held-out score for both classes. Run `sprayline learn` with more examples of each."
        return CheckResult("model scores", NOT_TESTED, detail)
    scores = {name: model.scores.get(name) for name in REPORTED_SCORES}
    score_texts = [
        f"{name.replace('_', ' ')} {score:.2f}" for name, score in scores.items() if isinstance(score, int | float)
    ]
    return CheckResult.from_condition(
        "model scores",
        passed=is_usable,
        detail=f"Held out: {', '.join(score_texts)}.",
        hint=(
            f"The minimum balanced accuracy is {MIN_BALANCED_ACCURACY:.2f}, and chance is 0.50. "
            "Run `sprayline learn` with the field profile on more, correctly labelled ground."
        ),
    )


def report_decision_span(model: SprayClassifier, speed_m_s: float, frame_rate_hz: float) -> CheckResult:
    span_m = compute_decision_span_m(model, speed_m_s, frame_rate_hz)
    if isinstance(model, FrameClassifier):
        interval_m = model.stride / frame_rate_hz * speed_m_s
        detail = (
            f"At {speed_m_s:g} m/s, one decision covers whole frames over {span_m:.1f} m of flight, "
            f"and is made every {interval_m:.1f} m."
        )
    else:
        detail = f"One decision covers a {span_m:.1f} m square of ground."
    return CheckResult("decision span", PASS, detail)
