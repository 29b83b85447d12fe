"""A file of pools, in TOML or YAML: a table `pools` with each one's settings under its name."""

import tomllib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import tomli_w
import yaml

from onlinesvc import names
from onlinesvc.api.declared import Declared
from onlinesvc.errors import InvalidInput, hint


class _File(msgspec.Struct, forbid_unknown_fields=True):
    pools: dict[str, dict[str, Any]]


class _TextLoader(yaml.SafeLoader):
    """Leaves each setting to say what its values are. YAML reads `no` as false, and `010` as 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in listed if tag.endswith((":merge", ":null"))]
        for first, listed in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set[Hashable]()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"line {line}: {names.quoted(key.value)} is given twice")
                seen.add(key.value)
        return node


def read_pools(path: Path) -> dict[str, Declared]:
    if (suffix := path.suffix.lower()) not in (".toml", ".yaml", ".yml"):
        raise InvalidInput(f"{path}: the name must end in .toml, .yaml or .yml")
    try:
        text = path.read_text("utf-8-sig")
        document = tomllib.loads(text) if suffix == ".toml" else yaml.load(text, _TextLoader)
    except UnicodeError:
        raise InvalidInput(f"{path}: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, yaml.YAMLError, RecursionError) as error:
        raise InvalidInput(f"{path}: {error}") from None
    try:
        pools = msgspec.convert(document, _File).pools
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{path}: put each pool's settings under pools.NAME. {error}") from None
    return {
        name: _settings(f"{path}: pool {names.quoted(name)}", its) for name, its in pools.items()
    }


def _settings(where: str, given: dict[str, Any]) -> Declared:
    known = Declared.__struct_fields__
    for name in given:
        if name not in known:
            raise InvalidInput(f"{where}: no setting {names.quoted(name)}{hint(name, known)}")
    try:
        return msgspec.convert(given, Declared, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{where}: {error}") from None


def written(pools: Mapping[str, Declared], form: str) -> str:
    document = msgspec.to_builtins({"pools": pools})
    if form == "toml":
        return tomli_w.dumps(document)
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None)
