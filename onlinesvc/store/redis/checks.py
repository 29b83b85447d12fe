"""Whether a Redis is fit to hold the only copy of our data, and what it promises."""

from onlinesvc.errors import Exhausted, Refused, Unavailable
from onlinesvc.store.contract import FULL, READ_ONLY, Fault
from onlinesvc.store.redis.address import Node
from onlinesvc.store.redis.keys import FORMAT, SPACES, keys
from onlinesvc.store.redis.link import Link, name_of
from onlinesvc.store.redis.scripting import script, with_source

_SPARE_BYTES = 4 << 20  # free in a Redis that has been full, before it counts as having room


def check(link: Link, to_keep: bool) -> None:
    """Any Redis may be read, since a backup is the way out of one that could lose data."""
    for node, info in _primaries(link).items():
        name = name_of(node)
        if int(info["redis_version"].split(".")[0]) < 7:
            raise Refused(f"{name} is {info['redis_version']}; use 7.0 or later")
        if not to_keep:
            continue
        # The volatile policies evict only keys that expire, and a space's keys never do.
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            raise Refused(
                f"{name} has the eviction policy {policy}, which could drop a "
                "pool; set maxmemory-policy to noeviction"
            )
        if info.get("aof_enabled") == "0" and not link.address.allow_data_loss:
            raise Refused(
                f"{name} has no append-only file, so a crash would lose all that "
                "came after its last snapshot. Run `CONFIG SET appendonly yes appendfsync always` "
                "on it and put the same in its configuration, or accept the loss by adding "
                "?allow_data_loss=true to the store URL"
            )
    if others := set(link.call(SPACES, "HVALS", SPACES)) - {b"%d" % FORMAT}:
        found = min(others).decode(errors="replace")
        raise Refused(f"this Redis holds format version {found}, and this program reads {FORMAT}")


def probe(link: Link, was_full: bool) -> Fault | None:
    for node, info in _primaries(link).items():
        name = name_of(node)
        if info.get("role") == "slave":  # even if it takes writes, its next sync drops them
            return Fault(READ_ONLY, f"{name} is a replica; put its primary in the store URL")
        try:
            # A commit may need either form, and an ACL can forbid each.
            link.call(node, *with_source(command := script("probe", [], keys("").data)))
            forbidden = link.call(node, *command)
        except Exhausted as error:
            return Fault(FULL, str(error))
        except Refused as error:
            return Fault("the store forbids scripts", str(error))
        except Unavailable as error:
            return Fault("the store refuses writes", str(error))
        if forbidden:
            return Fault(READ_ONLY, f"{name} does not let this user run {forbidden.decode()}")
        # A request counts as used memory, so Redis refuses a commit where it takes the probe.
        if was_full and (most := int(info.get("maxmemory", 0))):
            used = int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0))
            if most - used < min(_SPARE_BYTES, most // 4):
                return Fault(FULL, f"{name} has {used:,} bytes in use, of a maxmemory of {most:,}")
    return None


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
    first = _info(link, asked := link.default)
    if first.get("cluster_enabled") != "1":
        return {asked: first}
    return {node: _info(link, node) for node in link.discover() or [asked]}


def _info(link: Link, node: Node) -> dict[str, str]:
    """Managed services forbid CONFIG, and allow INFO."""
    lines = link.call(node, "INFO").decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def _persistence(link: Link, node: Node, info: dict[str, str]) -> str:
    logged = info.get("aof_enabled") == "1"
    try:
        flat = link.call(node, "CONFIG", "GET", "save", "appendfsync", "no-appendfsync-on-rewrite")
        settings = {
            name.decode(): its.decode() for name, its in zip(flat[::2], flat[1::2], strict=True)
        }
        snapshots, sync = settings["save"], settings["appendfsync"]
    except (Refused, KeyError):
        return "append-only file; sync unknown" if logged else "no append-only file"
    if not logged:
        return "snapshots only: a crash loses recent commits" if snapshots else "none"
    if settings.get("no-appendfsync-on-rewrite") == "yes":
        weakness = "no-appendfsync-on-rewrite"
    elif sync != "always":
        weakness = f"appendfsync {sync}"
    else:
        return "every commit is synced to disk"
    return f"append-only file with {weakness}: a crash of its machine can lose recent commits"
