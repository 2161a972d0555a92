"""Steps under the elastic-net penalty and bounds."""
