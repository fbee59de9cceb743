"""What Python runs if the loader has not put the shim in place of its `main`."""

raise SystemExit("Python started without warmcell-kernel.so. Can the sessions' user read it?")
