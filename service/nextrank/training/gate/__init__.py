"""Step 5, with `--gate`: a new bundle replaces the old one only if its data and model hold up."""
