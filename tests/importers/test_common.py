import pytest

from scenario_gen import InputError
from scenario_gen.importers.common import parse_frame_filter


@pytest.mark.parametrize(("frames", "expected"), [("2-4,7", [2, 3, 4, 7]), ("5", [5]), (None, list(range(9)))])
def test_frame_filter_selects_inclusive_ranges(frames, expected):
    assert list(filter(parse_frame_filter(frames), range(9))) == expected


@pytest.mark.parametrize("frames", ["a-b", "1-", "1,,2", "1-2-3"])
def test_malformed_frame_filter_is_rejected(frames):
    with pytest.raises(InputError, match=f"expected numbers and ranges.*got '{frames}'"):
        parse_frame_filter(frames)
