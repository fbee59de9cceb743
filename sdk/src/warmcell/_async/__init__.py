"""The client, written once. generate_sync.py makes the blocking one from it."""
