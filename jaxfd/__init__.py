"""Fault detection for traction drives and other multichannel sensor data."""
