"""What a run is made of: settings, a dataset, a task and a model folder."""
