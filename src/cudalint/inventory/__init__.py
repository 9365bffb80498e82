"""What binaries hold and where they run, and how that differs between two builds."""
