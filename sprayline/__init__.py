"""The command line."""

import sys
from pathlib import Path

# The sibling packages have generic names, so a user's own `models` or `sim`, in the working directory or on PYTHONPATH,
# would shadow them. Unlike an import hook, sys.path is also passed to the children that multiprocessing spawns.
sys.path.insert(0, str(Path(__file__).parent.parent))
