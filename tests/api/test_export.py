import grpc
import numpy as np
import pytest

from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub


@pytest.mark.parametrize("pinned", [0, 1])
def test_an_export_passes_over_what_is_forgotten(svc, name, pinned):
    pool = svc.create_pool(name, experts=range(1000), memory=10, rule="hedge")
    pool.predict_many(range(1500), {"0": np.ones(1500)})
    pool.feedback_many(range(pinned, 1500), np.ones(1500 - pinned))
    request, calls = pb.ListEventsRequest(pool=name), 1
    with grpc.insecure_channel(svc.address) as channel:
        while cursor := OnlineServiceStub(channel).ListEvents(request).next:
            request.cursor, calls = cursor, calls + 1
    assert (calls, len(pool.export()["id"])) == (1 + pinned, 10 + pinned)
