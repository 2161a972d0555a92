"""Fits along a grid of penalties, and the folds that choose among them."""
