"""The frame, widgets and views that the consoles share. They read a home, and queue commands."""
