"""The workspace's format, and reading users' files."""
