"""Directory layouts for the tests of batch replay."""

from sim.replay.batch.discovery import find_flights


def create_and_discover_flights(root, *file_specs):
    """Create each file, given as `PATH` or `PATH=CONTENT`, and return the discovered flights by name."""
    for file_spec in file_specs:
        name, _, content = file_spec.partition("=")
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return {flight.name: flight for flight in find_flights(root)}
