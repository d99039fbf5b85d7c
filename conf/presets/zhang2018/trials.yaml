trials:
  curate: false
blups:
  model: genotype_by_environment
  environments: separate
  design_terms: true
