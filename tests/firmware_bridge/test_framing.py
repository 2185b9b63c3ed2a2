"""Splitting a byte stream into MAVLink messages."""

from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.framing import StreamParser, encode_packet, mavlink

HEARTBEAT = mavlink.MAVLink_heartbeat_message(2, 3, 128, 3, 4, 3)


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=8), st.integers(1, 64))
def test_parser_recovers_every_packet_after_noise(noise_blocks, chunk_size):
    codec = mavlink.MAVLink(None, 1, 1)
    data = b"".join(noise + encode_packet(codec, HEARTBEAT) for noise in noise_blocks) + bytes(300)
    parser = StreamParser()
    messages = []
    for offset in range(0, len(data), chunk_size):
        messages += parser.parse_bytes(data[offset : offset + chunk_size])
    assert [message.get_seq() for message in messages] == list(range(len(noise_blocks)))
