"""Runs tests on Debian's own kernel, which has cgroup v2 and Landlock, in an emulator."""
