"""How release 0.1.0 filled the pool in `v1/spellings.xz`, which is a backup.

It has ids that were forgotten, used again, left waiting, and sent in two spellings.
"""

PENDING = ["pinned", "old-0", "8", "9.0", "2024-01-03T00:00:00", "2024-01-03"]
RESOLVED = ["early", *(f"recent-{number}" for number in range(9))]
JOINING = {"2024-01-02 00:00:00": "2024-01-02", "True": "true"}  # an event, and its outcome's id
WAITING = ["alone", "7.0", "7", "6.0"]
FORGOTTEN = ["old-1", "old-29", "gone-0"]
KEYS = ["2024-01-01 00:00:00", "2024-01-01", "5.0"]
RETIRED = ["r0", "r1", "r2", "r3", "r4"]


def fill(svc):
    pool = svc.create_pool("spellings", experts=["a", "b", *RETIRED], rule="boa", memory=10)

    def predict(ids):
        rows = range(len(ids))
        advice = {name: [at + row % 4 for row in rows] for at, name in enumerate(pool.experts)}
        pool.predict_many(ids, advice, keys=[KEYS[row % 3] for row in rows])

    def answer(ids):
        pool.feedback_many(ids, [2 + row / 8 for row in range(len(ids))])

    old = ["8.0", *(f"old-{number}" for number in range(30))]
    predict([*old[:5], "pinned", *old[5:]])  # a page that shrinks
    predict(gone := [f"gone-{number}" for number in range(5)])  # and one that goes
    answer([*old, *gone])
    answer(["early", *WAITING, *JOINING.values()])
    predict(RESOLVED)
    answer(RESOLVED[1:])
    for id_ in [*PENDING[1:], *JOINING]:
        predict([id_])
    for name in RETIRED:
        pool.retire(name)
    return pool
