"""Ways to find and judge cells: arrays in, cells out."""
