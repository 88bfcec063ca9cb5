"""Point-in-time joins: giving each of our rows what another table knew when the row's prediction is made.

"Ours" are the source's rows, and "theirs" those of the other table. From the bottom up:

keys, timeline, folds, aggregates, nullable   the arithmetic, on arrays
join, checking, time_warnings                 one join's settings, checked against both tables
matching                                      a join of rows that are in memory
time_ranges, cells, shuffling, routes         bringing our rows and theirs together, in bounded memory
running, match_counts                         all joins of a dataset, on Beam

`steps.joiner` takes it from the pipeline file's settings to here.
"""
