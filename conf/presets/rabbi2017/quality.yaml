# Rabbi et al. 2017: missing dosages are predicted by penalised regression.
imputation:
  method: lasso
