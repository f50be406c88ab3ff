"""Other projects' functions, under their names and signatures, on this package's kernels.

Where their search would crash or return an invalid path, these raise `AlignmentError`, or skip the
item with the extra keyword `invalid="skip"`. An item with NaN scores comes back as NaN.
"""
