"""Each module builds one tab and holds its handlers."""
