"""The software-in-the-loop test: the real `fly`, a simulated autopilot in real time, and injected faults."""
