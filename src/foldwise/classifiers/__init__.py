"""The learners. Private: import the estimators from `foldwise`."""
