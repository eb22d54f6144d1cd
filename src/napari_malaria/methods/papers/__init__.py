"""The detectors of the two papers, as published and as repaired."""
