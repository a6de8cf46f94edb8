"""`nextrank check --device` runs everything that uses a device, on made-up data and models."""
