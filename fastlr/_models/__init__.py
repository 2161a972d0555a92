"""What a fit minimises: a family, which is a likelihood, and a penalty."""
