"""What the consortium agreed: the schema of the data and the settings of the study."""
