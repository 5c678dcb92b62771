"""Planning and running a comparison of methods. Private."""
