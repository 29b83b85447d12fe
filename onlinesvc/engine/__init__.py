"""Pools: their settings, their tickets, the join of outcomes to them, and transactions.

It imports the core, a store's contract and `experts`. It knows no request protobuf and no socket.
"""
