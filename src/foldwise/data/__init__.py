"""Readers, the typed table and its prepared forms. Private."""
