"""A site's own column names and codes, put into the study's as its file is read."""
