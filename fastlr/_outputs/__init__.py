"""From what the layers below found to what users read: messages, warnings, tests and intervals."""
