"""The steps of an upload: the file, what it measures, which column is which, and the preview."""
