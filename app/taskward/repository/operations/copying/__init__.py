"""`taskward copy`: one whole store into another, of either kind."""
