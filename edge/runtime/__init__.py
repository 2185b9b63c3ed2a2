"""The processes of `fly`: control, capture, perception and the recorder, under a supervisor."""
