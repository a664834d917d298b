import tuwen  # noqa: F401 (it makes the old paths importable)
