"""`sprayline wind`: state the wind for the aircraft."""

from typing import Annotated

from typer import Argument


def run_wind(
    speed_m_s: Annotated[float, Argument(metavar="SPEED", help="The wind speed at spray height, in m/s.")],
    from_deg: Annotated[float, Argument(metavar="FROM_DEG", help="The direction it blows from; a west wind is 270.")],
) -> None:
    """State the wind, on the aircraft. A running `fly` uses it within a second."""
    from edge.runtime.aircraft_state import AircraftState

    AircraftState().set_wind(speed_m_s, from_deg)
    print(f"Wind: {speed_m_s:g} m/s from {from_deg:g} degrees. It expires after the rig's time limit, or at a reboot.")
