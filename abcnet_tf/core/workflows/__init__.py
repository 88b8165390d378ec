"""Training, evaluation, prediction and export, as functions of a `Task`."""
