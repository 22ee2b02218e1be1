import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from scenario_gen import InputError
from testing.strategies import BOX_ACTORS, PROPERTY_SETTINGS, make_float_strategy


def reverse_and_uppercase_keys(node):
    if isinstance(node, dict):
        return {key.upper(): reverse_and_uppercase_keys(value) for key, value in reversed(node.items())}
    return list(map(reverse_and_uppercase_keys, node)) if isinstance(node, list) else node


@pytest.mark.integration
@PROPERTY_SETTINGS
@given(st.lists(BOX_ACTORS, max_size=3), st.text(min_size=1, max_size=20), st.integers(0, 10**9), st.booleans())
def test_spec_is_independent_of_yaml_style(load_test_scenario, actors, name, seed, use_flow_style):
    tree = {"edits": [{"add": actor} for actor in actors], "time_s": {"uniform": [0, 1]}, "seed": seed, "name": name}
    expected = load_test_scenario(yaml.safe_dump(tree))
    flow_style = None if use_flow_style else False
    text = yaml.safe_dump(reverse_and_uppercase_keys(tree), default_flow_style=flow_style, sort_keys=False)
    restyled = load_test_scenario(text)
    assert restyled.to_resolved_dict() == expected.to_resolved_dict()
    assert restyled.sample_spec(5) == expected.sample_spec(5)


@PROPERTY_SETTINGS
@given(make_float_strategy(-70, 70), make_float_strategy(0, 20), st.integers(0, 10**6))
def test_uniform_is_rejected_or_within_bounds(load_test_scenario, low, width, index):
    high = low + width
    text = f"time_s: {{uniform: [{low:f}, {high:f}]}}"
    if max(abs(low), abs(high)) > 60:
        with pytest.raises(InputError, match="time_s"):
            load_test_scenario(text)
    else:
        assert low - 1e-6 <= load_test_scenario(text).sample_spec(index).time_s <= high + 1e-6
