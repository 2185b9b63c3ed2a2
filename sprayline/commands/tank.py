"""`sprayline tank`: state or print the aircraft's tank level."""

from typing import Annotated

from typer import Argument


def run_tank(
    level: Annotated[str | None, Argument(metavar="[LITRES|full]", help="Omit it to print the level.")] = None,
) -> None:
    """State or print the tank level, on the aircraft. A running `fly` uses it within a second."""
    from edge.runtime.aircraft_state import AircraftState, format_tank_level, parse_tank_level

    state = AircraftState()
    if level is not None:
        state.set_tank_level(parse_tank_level(level))
    level_l = state.read_tank_level().level_l
    hint = " State it with `sprayline tank LITRES` or `sprayline tank full`." if level_l is None else ""
    print(f"Tank: {format_tank_level(level_l)}.{hint}")
