"""Works out what rankings led to: attribution, daily sums and the verdict of a test.

It knows no store. The service feeds it the live logs, and the bench an export.
"""
