# Re-exports in the form `from .layer.module import name as name`, which the lazy loader reads.
