"""What lets a consortium defend the values: how sure they are, whom they help, what looks odd."""
