"""The Report dock: the reader's count, the specimen's details, and the page."""
