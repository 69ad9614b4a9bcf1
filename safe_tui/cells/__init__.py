"""What the cells of a column say: numbers, categories, dates and missing values."""
