# Zhang et al. 2018: TASSEL's simple and compressed (Q + K) models on genotype classes, at a threshold of 1/M.
quality:
  min_maf: 0.05
  min_hwe_p: 0.001
association:
  threshold: reciprocal
  scans:
    simple: {model: simple, coding: genotype}
    compressed: {model: compressed_mlm, coding: genotype, structure: admixture}
annotation:
  flank: 5000
