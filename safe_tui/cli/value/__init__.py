"""`safe value`."""
