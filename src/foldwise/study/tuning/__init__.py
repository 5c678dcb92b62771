"""The search over settings, and the choices made from its scores."""
