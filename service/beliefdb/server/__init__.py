"""The granian server: its runner, its workers and their process pools."""
