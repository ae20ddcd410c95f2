"""The law of the next change of the curve, which every risk figure and score is read from."""
