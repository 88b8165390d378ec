"""Process-level services: environment, atomic files, locks, signals and subprocesses."""
