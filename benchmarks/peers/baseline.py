"""The usual design: river behind grpcio, with the model as a pickle in Redis.

It has no transactions and recognises no duplicates. `ListPools` does nothing, and is the bare echo.
Run as `python -m benchmarks.peers.baseline REDIS_URL ADDRESS`.
"""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import redis
from river import base, ensemble

from onlinesvc import wire
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1 import service_pb2_grpc as rpc


class Column(base.Regressor):
    """An expert whose advice comes with the event."""

    def __init__(self, name: str) -> None:
        self.name = name

    def learn_one(self, x: dict[str, float], y: float) -> None:
        pass

    def predict_one(self, x: dict[str, float]) -> float:
        return x[self.name]


class Baseline(rpc.OnlineServiceServicer):
    def __init__(self, url: str) -> None:
        self.redis = redis.Redis.from_url(url)

    def ListPools(self, request: pb.Empty, _: object) -> pb.PoolNames:
        return pb.PoolNames()

    def CreatePool(self, request: pb.Pool, _: object) -> pb.Pool:
        model = ensemble.EWARegressor([Column(expert.name) for expert in request.experts])
        self.redis.set(request.name, pickle.dumps(model))
        return request

    def Predict(self, request: pb.PredictRequest, _: object) -> pb.PredictResponse:
        model = pickle.loads(self.redis.get(request.pool))
        names, advice = request.experts[:], request.advice[:]
        starts = range(0, len(advice), len(names))
        rows = [dict(zip(names, advice[at : at + len(names)], strict=True)) for at in starts]
        tickets = dict(zip(request.ids, map(pickle.dumps, rows), strict=True))
        self.redis.hset(f"{request.pool}:tickets", mapping=tickets)
        return pb.PredictResponse(values=[model.predict_one(row) for row in rows])

    def Feedback(self, request: pb.FeedbackRequest, _: object) -> pb.FeedbackResponse:
        ids, key = request.ids[:], f"{request.pool}:tickets"
        read = self.redis.pipeline(transaction=False)
        stored, tickets = read.get(request.pool).hmget(key, ids).execute()
        model = pickle.loads(stored)
        for ticket, outcome in zip(tickets, request.values, strict=True):
            model.learn_one(pickle.loads(ticket), outcome)
        write = self.redis.pipeline(transaction=False)
        write.set(request.pool, pickle.dumps(model)).hdel(key, *ids).execute()
        return pb.FeedbackResponse(statuses=[pb.APPLIED] * len(ids))


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(8), options=wire.SERVER_KEEPALIVE)
    rpc.add_OnlineServiceServicer_to_server(Baseline(sys.argv[1]), server)
    server.add_insecure_port(sys.argv[2])
    server.start()
    server.wait_for_termination()
