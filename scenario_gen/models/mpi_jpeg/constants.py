"""The RGBA planes of an MPI-JPEG, which are evenly spaced in inverse depth and indexed from the farthest."""

PLANE_COUNT = 32
NEAR_PLANE_M = 1.0
FAR_PLANE_M = 100.0
