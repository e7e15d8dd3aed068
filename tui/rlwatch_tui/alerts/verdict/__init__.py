"""The verdict on a run, and the parts that it is made of."""
