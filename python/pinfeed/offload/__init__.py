"""The recorder behind DataLoader(offload=True). It runs only in the loader's workers."""
