"""Batches, schedules, callbacks, distribution strategies and run directories."""
