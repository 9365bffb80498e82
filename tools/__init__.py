"""Development tools, run as `python -m tools.NAME` from the repository root."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("CUDALINT_CACHE") or Path.home() / ".cache" / "cudalint").absolute()
