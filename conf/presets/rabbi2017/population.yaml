# Rabbi et al. 2017: PCA, LD with and without the chromosomes of large blocks, IBD in the block of
# chromosome 1, and the diversity that yellow roots have lost. The paper states no cut-offs or window.
population:
  subsets:
    white: {trait: TCHART, max: 1.5, optional: true}
    yellow: {trait: TCHART, min: 2, optional: true}
  pca: {scaling: prcomp, maf: 0.05, colour_by: [subset, population]}
  admixture: false
  relationships:
    tree: false
    ibd: false
    ibd_regions: {chr1_block: "1:21567540-34950326"}
  sweeps:
    yellow_roots: {selected: yellow, reference: white}
  ld:
    threshold: 0.1
    chromosome_sets: {large_blocks: [1, 4, 10]}
    heat_maps:
      chr1_white: {region: "1", population: white}
      chr1_yellow: {region: "1", population: yellow}
