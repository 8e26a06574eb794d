"""The modules behind `scripts/differential`."""
