"""Renders the input of the immersive outputs in memory."""

from scenario_gen.immersive.frames import MultiViewFrame
from testing.helpers import render_sample


def render_frame(scenario, index=0):
    """Returns sample `index` of `scenario`, before JPEG encoding, as a MultiViewFrame with its scene."""
    rendered, sampled, _ = render_sample(scenario, index)
    return MultiViewFrame.from_record(rendered.record, rendered.images, [None] * len(rendered.images), sampled.scene)
