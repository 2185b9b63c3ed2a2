"""The mapping from users' label texts to mask values: `SPRAY`, `NON_SPRAY` or `UNSURE`."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge.common.errors import InputError
from models.fit.cell_samples import NON_SPRAY, SPRAY, UNSURE

LABEL_SYNONYMS = {
    **dict.fromkeys(("donotspray", "dontspray"), NON_SPRAY),
    **dict.fromkeys(("unsure", "neither", "ignore", "takeoff", "landing"), UNSURE),
}
# The values of a column or attribute such as "spray".
BOOLEAN_LABELS = {
    **dict.fromkeys(("1", "yes", "true"), SPRAY),
    **dict.fromkeys(("0", "no", "false"), NON_SPRAY),
    "255": UNSURE,
}
MAX_LISTED_LABELS = 12
_CLASS_NAME_PATTERN = re.compile(r"(?:(?P<negation>non?|not)[-_ ]?)?spray(?:[-_ ]?\d+)?", re.IGNORECASE)


def parse_class_name(name: str) -> int | None:
    """Return `SPRAY` for "spray", `NON_SPRAY` for any spelling of "non-spray", and otherwise None."""
    match = _CLASS_NAME_PATTERN.fullmatch(name.strip())
    if match is None:
        return None
    return NON_SPRAY if match["negation"] else SPRAY


@dataclass(frozen=True)
class SprayLabelMap:
    custom_labels: dict[str, int] = field(default_factory=dict)  # by normalised text
    background_label: int = UNSURE  # of unlabelled ground

    @classmethod
    def from_options(
        cls, spray: Sequence[str], non_spray: Sequence[str], unsure: Sequence[str], rest_is_non_spray: bool
    ) -> "SprayLabelMap":
        """Each item of `spray`, `non_spray` and `unsure` lists label texts, separated by commas or semicolons."""
        custom_labels: dict[str, int] = {}
        for label, option_values in ((SPRAY, spray), (NON_SPRAY, non_spray), (UNSURE, unsure)):
            for text in re.split("[,;]", ",".join(option_values)):
                key = _normalise_text(text)
                if key and custom_labels.setdefault(key, label) != label:
                    raise InputError(
                        f"The label {text.strip()!r} is in more than one of --spray, --non-spray and --unsure. "
                        "List it in one."
                    )
        return cls(custom_labels, NON_SPRAY if rest_is_non_spray else UNSURE)

    def get_label(self, text: str) -> int | None:
        """Case, spaces and punctuation are ignored. So is a trailing number, unless a custom label includes it."""
        key = _normalise_text(text)
        stem = key.rstrip("0123456789")
        candidates = (
            self.custom_labels.get(key),
            self.custom_labels.get(stem),
            parse_class_name(stem),
            LABEL_SYNONYMS.get(stem),
        )
        return next((label for label in candidates if label is not None), None)

    @property
    def has_spray_number(self) -> bool:
        """Whether --spray lists a class number."""
        return any(key.isdigit() and label == SPRAY for key, label in self.custom_labels.items())

    def get_class_label(self, number: int, class_names: Mapping[int, str]) -> int | None:
        """Return the label of a numbered class, by its name or else by its number."""
        label = self.get_label(class_names[number]) if number in class_names else None
        return self.custom_labels.get(str(number)) if label is None else label

    def resolve_class_numbers(
        self, numbers: Collection[int], class_names: Mapping[int, str], path: Path
    ) -> dict[int, int]:
        """Return the label of each of `numbers`, which the file `path` uses."""
        labels = {number: self.get_class_label(number, class_names) for number in sorted(numbers)}
        if unknown_numbers := [number for number, label in labels.items() if label is None]:
            raise make_unknown_labels_error(path, (class_names.get(number, str(number)) for number in unknown_numbers))
        return {number: label for number, label in labels.items() if label is not None}


def make_unknown_labels_error(path: Path, texts: Iterable[str]) -> InputError:
    quoted_texts = [repr(text[:40]) for text in dict.fromkeys(texts)]
    listing = ", ".join(quoted_texts[:MAX_LISTED_LABELS])
    if len(quoted_texts) > MAX_LISTED_LABELS:
        listing += " and more"
    return InputError(
        f"{path} has unknown labels: {listing}. "
        "Rename them spray, non-spray or unsure, or list them after --spray, --non-spray or --unsure."
    )


def _normalise_text(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))
