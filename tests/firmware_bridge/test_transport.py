"""The transport and the session over serial, UDP and TCP, on real ptys and loopback sockets."""

import os
import pty
import random
import socket
import termios
import time
import tty
from contextlib import closing
from pathlib import Path

import pytest
from pymavlink import mavutil

from edge.preflight.autopilot import diagnose_missing_heartbeat
from firmware_bridge import events as ev
from firmware_bridge.address import Address, parse_address
from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import mavlink
from firmware_bridge.session import Session, SessionConfig, read_signing_key
from firmware_bridge.transport import Transport
from firmware_bridge.valve import Valve
from sim.sitl.worker import wait_until
from tests.support.live import start_spraying

pytestmark = pytest.mark.realtime

VALVE = Valve(ValveDriver.SERVO_LEASE, 11, 0, 0, 2000, 1000)
HEARTBEAT = mavlink.MAVLink_heartbeat_message(2, 3, 128, 3, 4, 3)


def create_pty(symlink_path):
    """Return the master and slave descriptors. `symlink_path` names the slave, as a udev link names a USB adapter."""
    master, slave = pty.openpty()
    tty.setraw(slave)
    symlink_path.unlink(missing_ok=True)
    symlink_path.symlink_to(os.ttyname(slave))
    return master, slave


def create_session(address, key=None):
    return Session(Transport(parse_address(str(address))), SessionConfig(VALVE, None, key, True, False))


def run_session(session, duration_s=0.15):
    events = []
    deadline_s = time.monotonic() + duration_s
    while (now_s := time.monotonic()) < deadline_s:
        events += session.receive_events(now_s)
        session.send_periodic_messages(now_s)
        time.sleep(0.01)
    return events


def get_cpu_time_s(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


@pytest.fixture
def serial_harness(make_harness, spray_model_paths, tmp_path):
    harness = make_harness(link={"address": f"serial:{tmp_path / 'port'}", "baud": 57600})
    master, harness.serial_descriptor = create_pty(tmp_path / "port")
    harness.server.companion.replace_descriptor(master)
    yield start_spraying(harness, spray_model_paths)
    os.close(harness.serial_descriptor)


@pytest.mark.fault_row(10)
def test_serial_link_recovers_from_disconnection_and_noise(serial_harness, tmp_path):
    harness = serial_harness
    connection = harness.server.companion
    pids = harness.read_worker_pids()
    fault_s = time.monotonic()
    initial_cpu_s = get_cpu_time_s(pids["control"])
    connection.replace_descriptor(None)
    os.close(harness.serial_descriptor)
    assert harness.measure_close_delay_s(fault_s) <= 0.4
    time.sleep(1)
    assert get_cpu_time_s(pids["control"]) - initial_cpu_s < 0.3 * (time.monotonic() - fault_s), "a busy loop"
    master, harness.serial_descriptor = create_pty(tmp_path / "port")
    connection.replace_descriptor(master)
    harness.cycle_switch()
    assert harness.wait_until_spraying()
    rng = random.Random(0)
    for _ in range(50):
        connection.port.outbox.append(rng.randbytes(200))
        time.sleep(0.02)
    assert harness.wait_until_spraying()
    assert harness.read_worker_pids() == pids


@pytest.mark.fault_row(10)
def test_open_command_queued_in_blocked_serial_port_is_discarded(serial_harness):
    harness = serial_harness
    fault_s = time.monotonic()
    termios.tcflow(harness.serial_descriptor, termios.TCOOFF)
    assert harness.measure_close_delay_s(fault_s) <= 0.4
    harness.station.set_switch(False)
    time.sleep(1)
    resumed_s = time.monotonic()
    termios.tcflow(harness.serial_descriptor, termios.TCOON)
    time.sleep(1.2)
    commands = {
        getattr(message, "command", None)
        for at_s, message in list(harness.server.companion.received_messages)
        if at_s > resumed_s
    }
    assert mavlink.MAV_CMD_DO_SET_SERVO in commands
    assert mavlink.MAV_CMD_DO_REPEAT_SERVO not in commands


@pytest.mark.fault_row(10)
def test_stalled_tcp_connection_is_reset_and_its_queue_discarded():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        with closing(Transport(Address("tcp", *listener.getsockname()))) as transport:
            transport.read(0)
            with listener.accept()[0] as peer:
                for _ in range(8):
                    transport.write(0, bytes(1000))
                    transport.read(0)
                assert transport.write(0, b"late opening")
                transport.read(0.2)
                transport.read(0.4)
                received = b""
                with pytest.raises(ConnectionResetError):
                    while chunk := peer.recv(9999):
                        received += chunk
    assert b"late" not in received


@pytest.mark.fault_row(11)
def test_diagnosis_distinguishes_missing_port_silence_baud_and_permission(tmp_path):
    def diagnose_port(port, send_input=lambda: None):
        session = create_session(port)
        with closing(session.transport):
            run_session(session, 0.03)
            send_input()
            run_session(session)
            return diagnose_missing_heartbeat(session)

    assert "There is no port" in diagnose_port(tmp_path / "port")
    master, slave = create_pty(tmp_path / "port")
    assert "Silence" in diagnose_port(tmp_path / "port")
    assert "wrong baud" in diagnose_port(tmp_path / "port", lambda: os.write(master, random.Random(0).randbytes(900)))
    os.fchmod(slave, 0)
    user_id = os.geteuid()
    os.seteuid(user_id or 65534)  # root bypasses file permissions
    try:
        assert "No permission" in diagnose_port(os.ttyname(slave))
    finally:
        os.seteuid(user_id)
        os.close(master)
        os.close(slave)


@pytest.mark.parametrize("scheme", ["udp", "udpin"])
@pytest.mark.parametrize("passphrase", [None, "correct horse"])
def test_udp_session_exchanges_messages_with_pymavlink(tmp_path, scheme, passphrase):
    with socket.socket(type=socket.SOCK_DGRAM) as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        host_and_port = f"127.0.0.1:{probe_socket.getsockname()[1]}"
    (tmp_path / "key").write_text(f"{passphrase}\r\n", "utf-8-sig")
    key = read_signing_key(tmp_path / "key") if passphrase else None
    peer = mavutil.mavudp(host_and_port, input=scheme == "udp")
    peer.mav = mavlink.MAVLink(peer, 3, 1)
    peer.first_byte = False
    session = create_session(f"{scheme}:{host_and_port}", key)
    with closing(peer), closing(session.transport):
        run_session(session)
        peer.recv()
        if key:
            peer.mav.send(HEARTBEAT)
            assert not run_session(session)
            assert "not signed with our key" in diagnose_missing_heartbeat(session)
            peer.mav.signing.secret_key = key
            peer.mav.signing.sign_outgoing = True
            peer.mav.signing.timestamp = 10**14  # years ahead of this computer's clock
        peer.mav.send(HEARTBEAT)
        assert [type(event) for event in run_session(session)] == [ev.Heartbeat]
        assert session.send_valve_commands(0, False, 0)
        received = []

        def receive_close_command():
            received.extend(iter(peer.recv_msg, None))
            return any(getattr(message, "command", 0) == mavlink.MAV_CMD_DO_SET_SERVO for message in received)

        assert wait_until(receive_close_command, 1)
    assert {(message.get_srcSystem(), message.get_signed()) for message in received} == {(3, bool(key))}


def test_signing_key_is_passphrase_or_hexadecimal(tmp_path):
    (tmp_path / "phrase").write_text("abc\n")
    (tmp_path / "hex").write_text("BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD")
    assert read_signing_key(tmp_path / "phrase") == read_signing_key(tmp_path / "hex")
