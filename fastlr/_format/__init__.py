"""The format of saved files. `schema` says what a file holds, and the rest turns that into JSON and back."""
