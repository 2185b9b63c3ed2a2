"""The installer, the systemd unit and the starter rigs."""
