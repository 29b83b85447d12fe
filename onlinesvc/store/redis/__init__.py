"""The store on Redis, Valkey and Redis Cluster. Imports redis-py, the contract and `errors`."""
