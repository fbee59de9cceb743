"""What runs in the guest. Tests are named check_*.py, so that the host does not collect them."""
