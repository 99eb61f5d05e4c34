"""Running a model: planning its layers, one batch at a time, and the loop over epochs."""
