"""`nextrank batch`: the service's answers for many cases or users, written to a file."""
