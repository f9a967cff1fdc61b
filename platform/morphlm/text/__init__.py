"""From files to normalised sentences."""
