"""The entry point of `python -m sprayline`."""

from sprayline.cli import main

if __name__ == "__main__":
    main()
