"""What `safe-agent` does outside the service."""
