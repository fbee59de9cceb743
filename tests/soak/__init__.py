"""Many session lifecycles with faults mixed in, after which the server must be as it began."""
