"""A DataLoader's position, its generators, and how a resume finds them again."""
