# Wolfe et al. 2019: sites over 80% missing leave, and so do those imputed with an allelic R2 below 0.3.
quality:
  min_call_rate: 0.2
  min_allelic_r2: 0.3
