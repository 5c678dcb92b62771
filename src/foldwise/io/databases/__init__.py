"""SQLite, DuckDB and PostgreSQL. An engine's driver is imported only when it is used."""
