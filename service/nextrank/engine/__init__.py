"""Does the work common to backends: resolve, shortlist, admit, score, check, sort, fall back."""
