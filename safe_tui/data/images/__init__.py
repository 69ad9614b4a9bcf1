"""Images and volumes. Each is decoded once, checked, and stored as the model's input."""
