"""What the driver does with each tile."""
