"""Data-parallel training under torchrun."""

import os
import socket
import subprocess
import sys

import pytest

from tests.support.training import invoke_cli_json, write_spad_dataset

pytest.importorskip("torch")

FAST_ARGUMENTS = ("--size", 32, "--epochs", 10, "--device", "cpu")


def test_two_processes_train_one_model(tmp_path):
    training_directory = write_spad_dataset(tmp_path / "training", 0, 96)
    held_out_directory = write_spad_dataset(tmp_path / "held-out", 1, 30)
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        free_port = probe_socket.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = ["-m", "sprayline", "train", training_directory, "--out", tmp_path / "model", "--folds=0"]
    result = subprocess.run(
        list(map(str, [*launcher, f"--master-port={free_port}", *command, *FAST_ARGUMENTS])),
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]},
    )
    assert (result.returncode, result.stdout.count("Wrote")) == (0, 1), result.stderr
    assert invoke_cli_json("evaluate", tmp_path / "model", held_out_directory)["accuracy"] > 0.85
