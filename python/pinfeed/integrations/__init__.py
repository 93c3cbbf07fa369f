"""What other libraries need from a loader, and a loader from them."""
