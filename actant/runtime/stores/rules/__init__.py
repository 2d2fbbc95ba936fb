"""The runtime's transactions, as functions of one thread's rows.

Each may be applied twice, and late: a step is repeated after a crash, and a zombie attempt may arrive after
its successor. So each first checks that what it came to do is still wanted, and otherwise changes nothing.
"""
