"""An experiment's result, in each form that it is asked for."""
