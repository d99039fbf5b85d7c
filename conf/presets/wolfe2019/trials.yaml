trials:
  curate: true
  random_partitions: 3
  ldak: true
blups:
  model: iid
prediction:
  model: partitioned
  folds: 5
  repeats: 10
  random_partitions: 15
