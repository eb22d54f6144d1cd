"""How the shipped models are trained. `napari-malaria retrain` runs these."""
