"""What a twin does before it sleeps and when it wakes. It starts in twin.py."""
