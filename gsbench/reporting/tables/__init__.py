"""What each table holds, whatever prints it."""
