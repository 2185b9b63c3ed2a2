from firmware_bridge import valve
from firmware_bridge.framing import mavlink


def test_command_ids_match_the_mavlink_dialect():
    command_ids = {name: value for name, value in vars(valve).items() if name.startswith("MAV_CMD_")}
    assert command_ids
    assert command_ids == {name: getattr(mavlink, name) for name in command_ids}
