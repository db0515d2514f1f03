"""The signatures of everything public, as plain data."""

import importlib
import inspect

MODULES = ["", ".datasets", ".energy", ".noise", ".objectives", ".plotting", ".text"]
#: Parameters that were removed, each with its upgrade step in CHANGELOG.md.
DROPPED = {"dequantize", "unknown"}


def describe(function):
    """Return the parameters as "a b= * c=", where "=" marks one with a default."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        words.append(stars + each.name + "=" * (each.default is not each.empty))
    return " ".join(word for word in words if word not in ("self", "cls"))


def public_signatures():
    """Map each public name to its parameters, or to None if it is not callable."""
    found = {}
    for module in (importlib.import_module(f"sknce{name}") for name in MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = describe(value) if callable(value) else None
            for member in dir(value) if inspect.isclass(value) else ():
                if not member.startswith("_"):
                    method = getattr(value, member)
                    is_method = inspect.isfunction(method) or inspect.ismethod(method)
                    found[f"{path}.{member}"] = describe(method) if is_method else None
    return found
