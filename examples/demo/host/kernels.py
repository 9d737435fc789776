from itertools import accumulate

RADIUS = 4


def blur(values):
    padded = [values[0]] * RADIUS + values + [values[-1]] * RADIUS
    width = 2 * RADIUS + 1
    sums = list(accumulate(padded, initial=0))
    return [(sums[i + width] - sums[i]) / width for i in range(len(values))]
