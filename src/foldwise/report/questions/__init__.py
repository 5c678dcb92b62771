"""The parts of the report. Each yields its blocks, or raises ValueError to say why it cannot."""
