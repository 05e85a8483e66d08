"""The Linux driver's source, as package data."""
