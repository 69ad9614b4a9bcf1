"""Tables. Every cell is first read as text, and the study's schema says what it means."""
