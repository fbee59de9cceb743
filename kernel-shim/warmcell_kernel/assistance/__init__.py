"""What an editor asks about the code that is being typed."""
