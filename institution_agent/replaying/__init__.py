"""Makes again, from its rows, all that a site signed. It reads the home, and changes nothing."""
