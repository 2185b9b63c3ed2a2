"""When commands are repeated."""

import numpy as np
import pytest

from tests.support.core_harness import CoreHarness


def test_first_command_closes_and_open_commands_renew_at_10_hz():
    harness = CoreHarness(crop_m=[(4, 12)])
    sent = [(at_s, decision.open) for at_s, decision in harness.run_for(5) if decision.send]
    assert sent[0] == (0, False)
    renewed_s = [at_s for at_s, is_open in sent if is_open]
    assert np.diff(renewed_s) == pytest.approx([0.1] * 20)
    closes_s = [at_s for at_s, _ in sent if at_s > renewed_s[-1]]
    assert np.diff(closes_s) == pytest.approx([0.05, 0.1, 1])
