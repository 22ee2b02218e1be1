import numpy as np

from scenario_gen import make_lens
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.warp import warp_image


def test_warp_keeps_the_value_of_each_ray():
    source = make_lens("equirectangular", (1024, 512), fov_deg=360)
    target = make_lens("equidistant", (320, 320), fov_deg=220)
    source_rays, target_rays = get_pixel_rays(source), get_pixel_rays(target)
    warped, valid_mask = warp_image(source_rays.to_image(source_rays.rays), source, target)
    assert np.array_equal(valid_mask, target_rays.get_valid_mask())
    assert np.abs(warped - target_rays.to_image(target_rays.rays)).max() < 0.005
