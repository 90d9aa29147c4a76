"""The page and the endpoint of `train.serve`."""
