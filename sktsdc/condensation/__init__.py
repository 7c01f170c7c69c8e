"""The condensers, their loss terms and their one loop."""
