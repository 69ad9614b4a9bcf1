"""What a site enforces for itself: its policy, its budget and its masks."""
