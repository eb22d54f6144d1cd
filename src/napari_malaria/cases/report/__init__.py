"""The one-page report: a draft until it is signed, and kept for good from then on."""
