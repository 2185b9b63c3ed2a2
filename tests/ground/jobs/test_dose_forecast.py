"""The forecast of the dose accuracy. `sprayline benchmark jobs` compares it with the simulator."""

from ground.jobs.dose_forecast import forecast_dose_accuracy, format_dose_forecast
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig


def test_wind_height_position_error_and_a_narrow_boom_each_lower_the_forecast():
    narrow_rig, wide_rig = (make_boom_rig(BOOM_PRESETS[name], 8, 5, 10, False) for name in ("narrow", "wide"))
    baseline = forecast_dose_accuracy(wide_rig, 2.5, 5, 1j)
    assert 0.9 < baseline < 1
    assert forecast_dose_accuracy(wide_rig, 2.5, 5, 4j) < baseline
    assert forecast_dose_accuracy(wide_rig, 5, 5, 1j) < baseline
    assert forecast_dose_accuracy(wide_rig, 2.5, 5, 1j, position_sigma_m=0.7) < baseline
    assert forecast_dose_accuracy(narrow_rig, 2.5, 5, 1j) < baseline
    assert "84% of the ground" in format_dose_forecast(0.84)
