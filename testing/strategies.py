"""Hypothesis settings and strategies for the property tests."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

PROPERTY_SETTINGS = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def make_float_strategy(low, high):
    """Returns a strategy of 1,001 evenly spaced values from `low` to `high`."""
    return st.integers(0, 1000).map(lambda step: round(low + (high - low) * step / 1000, 6))


def make_dict_strategy(**fields):
    """Returns a strategy of dicts. Each of `fields` is a strategy or a constant string."""
    return st.fixed_dictionaries(
        {key: st.just(value) if isinstance(value, str) else value for key, value in fields.items()}
    )


POSITIONS = st.tuples(make_float_strategy(6, 14), make_float_strategy(-6, 6)).map(list)
BOX_ACTORS = make_dict_strategy(
    **{"class": st.sampled_from(["car", "cone", "barrier", "bollard"])},
    asset="box",
    at=POSITIONS,
    yaw_deg=make_float_strategy(0, 360),
    size_m=st.lists(make_float_strategy(0.3, 3), min_size=3, max_size=3),
)
