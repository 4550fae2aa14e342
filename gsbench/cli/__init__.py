"""The command line, which parses, calls the Python interface and prints."""
