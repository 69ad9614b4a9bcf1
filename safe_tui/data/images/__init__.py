"""Images and volumes. Each is decoded once to be checked, and again whenever it is not kept."""
