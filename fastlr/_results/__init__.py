"""What users get back: results, tables, predictions and messages."""
