"""MAVLink framing. A packet can be selected by its header, which is much cheaper than decoding it."""

from binascii import crc_hqx
from collections import namedtuple
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

__all__ = [
    "AUTOPILOT_COMPONENT",
    "MAVLINK_V1_MAGIC",
    "MAVLINK_V2_MAGIC",
    "StreamParser",
    "create_field_reader",
    "decode_packet",
    "encode_packet",
    "get_packet_length",
    "mavlink",
    "parse_header",
]

AUTOPILOT_COMPONENT = 1
# The first byte of a MAVLink 1 and of a MAVLink 2 packet.
MAVLINK_V1_MAGIC = 0xFE
MAVLINK_V2_MAGIC = 0xFD
# The bytes of a packet that are not payload.
V1_OVERHEAD_BYTES = 8
V2_OVERHEAD_BYTES = 12
SIGNED_OVERHEAD_BYTES = 25
LENGTH_PREFIX_BYTES = 3  # enough to compute a packet's length
_DEFAULT_CODEC = mavlink.MAVLink(None)
# MAVLink's checksum is that of `crc_hqx`, with the bits of each byte in reverse order.
_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))


def get_packet_length(data: bytes, start: int = 0) -> int:
    """Return the length of the packet at index `start`, or 0 if none starts there. It reads three bytes."""
    if (
        data[start] == MAVLINK_V2_MAGIC and data[start + 2] <= 1
    ):  # the only known incompatibility flag is 1, for signing
        return data[start + 1] + (SIGNED_OVERHEAD_BYTES if data[start + 2] else V2_OVERHEAD_BYTES)
    return data[start + 1] + V1_OVERHEAD_BYTES if data[start] == MAVLINK_V1_MAGIC else 0


def parse_header(packet: bytes) -> tuple[int, int, int]:
    """Return the system id, component id and message id."""
    if packet[0] == MAVLINK_V1_MAGIC:
        return packet[3], packet[4], packet[5]
    return packet[5], packet[6], packet[7] | packet[8] << 8 | packet[9] << 16


def encode_packet(codec: Any, message: Any) -> bytes:
    """Encode `message`, and increment the sequence number of `codec`."""
    packet = bytes(message.pack(codec))
    codec.seq = (codec.seq + 1) % 256
    return packet


def decode_packet(packet: bytes, codec: Any = _DEFAULT_CODEC) -> Any | None:
    """Decode `packet`. Return None if its message id is unknown, or its checksum or signature is invalid."""
    try:
        return codec.decode(bytearray(packet)) if parse_header(packet)[2] in mavlink.mavlink_map else None
    except mavlink.MAVError:
        return None


def create_field_reader(message_id: int) -> Callable[[bytes], Any | None]:
    """Return a decoder for logs that takes a third of pymavlink's time.

    It reads numeric fields only, gives the first element of an array, and does not verify signatures.
    """
    message_class = mavlink.mavlink_map[message_id]
    field_lengths = zip(message_class.ordered_fieldnames, message_class.lengths, strict=True)
    field_names = [name for name, length in field_lengths for _ in range(length)]
    fields_class: Any = namedtuple("fields_class", field_names, rename=True)  # type: ignore[misc]
    payload_struct = message_class.unpacker
    crc_extra = bytes([message_class.crc_extra])

    def read_fields(packet: bytes) -> Any | None:
        payload_start = 6 if packet[0] == MAVLINK_V1_MAGIC else 10
        payload_end = payload_start + packet[1]
        checked_bytes = packet[1:payload_end] + crc_extra + packet[payload_end : payload_end + 2]
        if len(packet) < payload_end + 2 or crc_hqx(checked_bytes.translate(_REVERSED_BITS), 0xFFFF):
            return None  # a message followed by its own checksum leaves a remainder of 0
        payload = packet[payload_start:payload_end].ljust(payload_struct.size, b"\0")
        return tuple.__new__(fields_class, payload_struct.unpack_from(payload))

    return read_fields


class StreamParser:
    """Splits a byte stream into messages. It resynchronises a byte at a time, so noise hides no valid packet."""

    def __init__(self, codec: Any = _DEFAULT_CODEC) -> None:
        self._codec = codec
        self._buffer = b""

    def parse_bytes(self, data: bytes) -> list[Any]:
        """Return the messages that `data` completes. An incomplete packet is buffered for the next call."""
        data = self._buffer + data
        offset = 0
        messages = []
        while len(data) - offset >= LENGTH_PREFIX_BYTES:
            length = get_packet_length(data, offset)
            if len(data) - offset < length:
                break
            message = decode_packet(data[offset : offset + length], self._codec) if length else None
            if message is None:
                offset += 1
            else:
                messages.append(message)
                offset += length
        self._buffer = data[offset:]
        return messages
