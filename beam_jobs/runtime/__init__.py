"""Running Beam, here or on a cluster. It knows nothing of photos or tables."""
