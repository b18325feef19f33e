"""Linear predictors: the selected columns' effects add up."""
