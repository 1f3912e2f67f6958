import pytest

from rowtide.core.errors import JobError
from rowtide.core.options import Options, option
from rowtide.core.quantities import Duration


class Waits(Options):
    wait: Duration = option("wait", default=1500, doc="How long.")


@pytest.mark.parametrize(
    ("written", "seconds"), [(None, 1.5), (1500, 1.5), ("250", 0.25), ("2 MIN", 120), ("1d", 86400), (-1, 0)]
)
def test_a_duration_is_in_seconds(written, seconds):
    assert Waits.parse({"wait": written}, "Step").wait == seconds


@pytest.mark.parametrize("written", ["1.5 s", "-1 s", "soon", "3 weeks", True])
def test_what_is_no_duration(written):
    with pytest.raises(JobError, match="a whole number and a unit"):
        Waits.parse({"wait": written}, "Step")
