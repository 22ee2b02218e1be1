import torch

from scenario_gen.training.muon import orthogonalize_matrices


def test_orthogonalization_approximates_svd():
    matrices = torch.randn(3, 90, 24, generator=torch.Generator().manual_seed(0))
    u, _, vt = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize_matrices(matrices) - u @ vt, 2).max() < 0.35
