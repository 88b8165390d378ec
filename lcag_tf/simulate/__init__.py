"""Simulators of labelled decay trees."""
