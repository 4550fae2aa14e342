"""Problems, one file per family."""
