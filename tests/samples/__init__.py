"""What this release stores, kept so that every later one is shown to resume from it.

With ROWTIDE_RECORD_SAMPLES=1, a test first records its sample anew. Once a format has been released, do not
do that: raise its version, and add a sample beside the old one.
"""

import os
from pathlib import Path

FOLDER = Path(__file__).parent
IS_RECORDING = bool(os.environ.get("ROWTIDE_RECORD_SAMPLES"))


def from_the_future(stored):
    """As a later release might write it: with a higher version, and nothing else that we know."""
    return {"version": stored["version"] + 1}
