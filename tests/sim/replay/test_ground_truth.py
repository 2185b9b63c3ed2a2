"""The formats that --truth accepts."""

from tests.support.cli import build_replay_arguments, run_cli_ok
from tests.support.replay_outputs import read_summary


def test_truth_accepts_spreadsheet_export_with_decimal_commas(
    rendered_flight, spray_model_paths, baseline_directory, tmp_path
):
    class_names = {"0": "Non-Spray", "1": "SPRAY", "255": "neither"}
    rows = [line.split(",") for line in rendered_flight.truth_path.read_text().splitlines()[1:]]
    body = "".join(f"{class_names[label]};{boot_s.replace('.', ',')}\r\n;\r\n" for boot_s, _, label in rows)
    truth_path = tmp_path / "truth.csv"
    truth_path.write_text(f"Lane 1;\r\n Label;Boot_S\r\n{body}", "utf-8-sig")
    run_cli_ok(*build_replay_arguments(rendered_flight, spray_model_paths["field"], tmp_path, truth=truth_path))
    assert read_summary(tmp_path)["online_test"] == read_summary(baseline_directory)["online_test"]
