"""`nextrank check --device`: everything that uses a device, on made-up data and models."""
