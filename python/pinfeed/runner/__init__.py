"""What python -m pinfeed changes in the program that it runs."""
