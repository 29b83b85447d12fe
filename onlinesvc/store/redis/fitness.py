"""Whether a Redis is fit to hold the only copy of our data, and what it promises."""

from onlinesvc.errors import Refused
from onlinesvc.store.contract import FORMAT
from onlinesvc.store.redis.address import Node
from onlinesvc.store.redis.keys import SPACES
from onlinesvc.store.redis.link import Link


def check(link: Link) -> None:
    for (host, port), info in _primaries(link).items():
        if int(info["redis_version"].split(".")[0]) < 7:
            raise Refused(f"Redis at {host}:{port} is {info['redis_version']}; use 7.0 or later")
        # The volatile policies evict only keys that expire, and a space's keys never do.
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            raise Refused(
                f"Redis at {host}:{port} has the eviction policy {policy}, which could drop a "
                "pool; set maxmemory-policy to noeviction"
            )
    if others := set(link.call(SPACES, "HVALS", SPACES)) - {b"%d" % FORMAT}:
        found = min(others).decode(errors="replace")
        raise Refused(f"this Redis holds format version {found}, and this program reads {FORMAT}")


def describe(link: Link) -> dict[str, str]:
    primaries = _primaries(link)
    facts = [
        {
            "store": "redis cluster" if info.get("cluster_enabled") == "1" else "redis",
            "address": f"{node[0]}:{node[1]}",
            "version": info.get("valkey_version", info["redis_version"]),
            "persistence": _persistence(link, node, info),
            "eviction": info.get("maxmemory_policy", "unknown"),
            "replicas awaited": str(link.address.replicas),
        }
        for node, info in primaries.items()
    ]
    return {name: ", ".join(sorted({each[name] for each in facts})) for name in facts[0]}


def _primaries(link: Link) -> dict[Node, dict[str, str]]:
    first = _info(link, link.address.node)
    if first.get("cluster_enabled") != "1":
        return {link.address.node: first}
    return {node: _info(link, node) for node in link.discover() or [link.address.node]}


def _info(link: Link, node: Node) -> dict[str, str]:
    """Managed services forbid CONFIG, and allow INFO."""
    lines = link.ask(node, "INFO").decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def _persistence(link: Link, node: Node, info: dict[str, str]) -> str:
    logged = info.get("aof_enabled") == "1"
    try:
        _, setting = link.ask(node, "CONFIG", "GET", "appendfsync" if logged else "save")
    except (Refused, ValueError):
        return "append-only file; sync unknown" if logged else "no append-only file"
    if not logged:
        return "snapshots only: a crash loses recent commits" if setting else "none"
    if setting == b"always":
        return "every commit is synced to disk"
    return f"append-only file with appendfsync {setting.decode()}: a crash can lose recent commits"
