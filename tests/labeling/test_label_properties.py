import numpy as np
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from scenario_gen.labeling.geometric import compute_view_labels
from testing.helpers import sample_first_view
from testing.strategies import BOX_ACTORS, PROPERTY_SETTINGS


@settings(PROPERTY_SETTINGS, max_examples=15)
@given(st.lists(BOX_ACTORS, min_size=1, max_size=4))
def test_label_masks_partition_instance_pass(load_test_scenario, actors):
    edits = [{"add": actor | {"allow_overlap": True}} for actor in actors]
    view = sample_first_view(load_test_scenario(yaml.safe_dump({"edits": edits})))
    instance_pass = view.render_instance_pass()
    reconstructed = np.zeros(instance_pass.shape, int)
    for label in compute_view_labels(view):
        mask = label.mask.to_array()
        rows, columns = np.nonzero(mask)
        assert label.bbox == (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)
        assert label.area == len(rows)
        assert 0 < label.visible_fraction <= 1
        reconstructed += mask * label.instance
    assert np.array_equal(reconstructed, instance_pass)
