"""What both sides keep on disk, and how services, commands and screens meet there."""
