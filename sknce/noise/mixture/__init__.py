"""The mixture noise: Gaussians fitted by EM, after a learned warp of each column."""
