"""What a study delivers: members, calibration, blend and decision rule. Private."""
