"""What each chart shows, whatever draws it."""
