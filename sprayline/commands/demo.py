"""`sprayline demo`: an end-to-end run on simulated farms."""

from sprayline.console import print_message, print_table
from sprayline.options import NewOutputDirectoryOption


def run_demo(out: NewOutputDirectoryOption = None) -> None:
    """Learn on one simulated farm, fly another, and compare with blanket spraying."""
    from edge.common.output_files import select_new_directory
    from sim import demo

    output_directory = select_new_directory(out, "demo")
    scores = demo.run_demo(output_directory, print_message)
    rows = [
        (name, f"{score.crop_covered:.1%}", f"{score.non_crop_sprayed:.1%}", f"{score.chemical_saved:.1%}")
        for name, score in scores.items()
    ]
    print_table([("Simulated farm", "crop covered", "non-crop sprayed", "chemical saved"), *rows])
    print(f"Reports: {output_directory / 'field/report.html'} and {output_directory / 'paper/report.html'}")
