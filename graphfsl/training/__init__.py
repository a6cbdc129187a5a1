"""The configuration, trainer, data modules and checkpoints behind `train`."""
