"""Whole jobs, made of the other rooms: training, minimising, racing, saving."""
