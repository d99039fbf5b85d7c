# Wolfe et al. 2019: prcomp on all, diagnostic and background markers (Figure 1).
# Diversity stays on, since it costs one quick pass.
population:
  pca:
    markers: [all, diagnostic, background]
    scaling: prcomp
    maf: 0.01
  admixture: false
  relationships: false
  ld: false
