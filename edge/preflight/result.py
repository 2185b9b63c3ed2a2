"""The result of one preflight check."""

from enum import Enum
from typing import NamedTuple

from typing_extensions import TypedDict


class CheckStatus(str, Enum):
    PASS = "PASS"
    FAIL = "FAIL"
    NOT_TESTED = "NOT TESTED"

    def __str__(self) -> str:
        return self.value


PASS = CheckStatus.PASS
FAIL = CheckStatus.FAIL
NOT_TESTED = CheckStatus.NOT_TESTED


class CheckResultJson(TypedDict):
    """One element of the list that `check --json` prints."""

    subject: str
    status: CheckStatus
    detail: str


class CheckResult(NamedTuple):
    subject: str
    status: CheckStatus
    detail: str  # for a failure, the cause followed by the remedy

    @classmethod
    def from_condition(cls, subject: str, passed: bool, detail: str, hint: str) -> "CheckResult":
        """`hint` is the remedy, and is appended to `detail` only on failure."""
        return cls(subject, PASS, detail) if passed else cls(subject, FAIL, f"{detail} {hint}")

    def to_dict(self) -> CheckResultJson:
        return {"subject": self.subject, "status": self.status, "detail": self.detail}
