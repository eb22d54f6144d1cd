"""A method over a slide: blocks, threads or Dask, progress, cancel and resume."""
