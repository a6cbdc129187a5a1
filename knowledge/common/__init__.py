"""Errors, files, downloads and progress bars, shared by both packages."""
