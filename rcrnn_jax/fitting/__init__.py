"""What works on top of any method: cross-validation, ensembles, thresholds, the comparison with an SVM."""
