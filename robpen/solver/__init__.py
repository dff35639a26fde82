"""The one solver. It knows losses by their working weights and penalties by their slopes."""
