"""Studies and sweeps: many trainings, scored alike."""
