"""From a reader's decisions to a specimen's result: details, counts, severity, wording and the report."""
