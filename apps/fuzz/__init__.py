"""Random C programs, compared between native execution and the simulator.

As in YARPGen (Livinskii, Babokin and Regehr, OOPSLA 2020), undefined behaviour is avoided while
generating, not by checks in the program. Here each integer expression carries an interval rather
than a value, so one kernel is well defined for all its data and for every size up to the largest.
"""
