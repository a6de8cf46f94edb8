"""Arrays, devices and compiled code, which know nothing of recommendations."""
