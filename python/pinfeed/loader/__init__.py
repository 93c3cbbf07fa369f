"""The two loaders, their iterators and their workers."""
