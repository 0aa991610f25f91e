"""Running the installation: health, metrics, retention, deletion and keys."""
