"""Puts the value of each `${var.NAME}` in its place."""

import re
from collections import ChainMap

from tidegate.loader.checks.findings import did_you_mean, suggest
from tidegate.loader.tree import PROJECT_FILE, Budget, Located, Location, Value

_REFERENCE = re.compile(r"\$(\$?)\{var\.([^{}\n]{0,200})\}")


class Variables:
    """The `vars` of a file, with those of `stack` over them."""

    def __init__(
        self, root: Value, stack: str | None, budget: Budget, findings: list[Located]
    ) -> None:
        self._root, self._stack = root, stack
        self._budget, self._findings = budget, findings
        self._stacks = root.under("stacks")
        chosen = self._stacks.get(stack or "")
        self._values = ChainMap(chosen.under("vars") if chosen else {}, root.under("vars"))
        self._used: set[str] = set()
        self._expanding: list[str] = []

    def apply_everywhere(self) -> None:
        self.apply_to_file(self._root)
        for name, settings in self._stacks.items():
            own = Variables(self._root, name, self._budget, self._findings)
            for key, value in settings.entries.items():
                if key != "vars":
                    own.apply(value)
            self._used |= own._used

    def apply_to_file(self, tree: Value) -> None:
        for key, value in tree.entries.items():
            if key not in ("vars", "stacks"):
                # A node reads `$${` itself, so there it must stay.
                self.apply(value, unescape=key != "workflows")

    def warn_of_unused(self) -> None:
        """A misspelt stack or override would otherwise deploy the defaults silently."""
        defaults = self._root.under("vars")
        if self._stack and self._stacks and self._stack not in self._stacks:
            problem = f"there is no stack named {self._stack} here, so it gets the default vars"
            location = self._root.entries["stacks"].location
            fix = suggest(self._stack, self._stacks)
            self._findings.append(Located(location, problem, fix, warning=True))
        for settings in self._stacks.values():
            for name, value in settings.under("vars").items():
                if name not in defaults and name not in self._used:
                    problem = f"the variable {name} has no default, and nothing uses it"
                    fix = suggest(name, defaults)
                    self._findings.append(Located(value.location, problem, fix, warning=True))

    def apply(self, value: Value, depth: int = 1, *, unescape: bool = False) -> None:
        if not value.is_scalar:
            for child in value.children:
                self.apply(child, depth + 1, unescape=unescape)
        elif (lone := _REFERENCE.fullmatch(value.text)) and not lone[1]:
            found = self._find(lone[2], value.location, depth, unescape)
            value.data, value.text, value.unreadable = found.data, found.text, found.unreadable
        elif "${var." in value.text:
            text = _REFERENCE.sub(lambda at: self._text(at, value, depth, unescape), value.text)
            value.data = value.text = text

    def _text(self, reference: re.Match[str], inside: Value, depth: int, unescape: bool) -> str:
        escaped, name = reference.groups()
        if escaped:
            return reference[0][1:] if unescape else reference[0]
        found = self._find(name, inside.location, depth, unescape)
        if not found.is_scalar:
            problem = f"the variable {name} is a list or a mapping, so it cannot be part of a text"
            found = self._mistake(inside.location, problem, "use it as the whole value")
        inside.unreadable |= found.unreadable
        return found.text

    def _find(self, name: str, location: Location, depth: int, unescape: bool) -> Value:
        self._used.add(name)
        if name in self._expanding:
            problem = f"the variable {name} refers to itself"
            return self._mistake(self._values[name].location, problem, "give it a value of its own")
        if name not in self._values:
            return self._undefined(name, location)
        found = self._budget.copy(self._values[name], location, depth + 1)
        self._expanding.append(name)
        self.apply(found, depth + 1, unescape=unescape)
        self._expanding.pop()
        self._budget.spend(location, len(found.text))
        return found

    def _undefined(self, name: str, location: Location) -> Value:
        declared = self._root.child("vars")
        if declared and (declared.unreadable or not (declared.is_mapping or declared.is_blank)):
            return Value(location, None, unreadable=True)
        where = "" if location.file == PROJECT_FILE else f" in {PROJECT_FILE}"
        fix = did_you_mean(name, self._values) or f"add {name} under vars{where}"
        if setting := [stack for stack, own in self._stacks.items() if name in own.under("vars")]:
            fix = f"give it a default under vars, or pass --stack {setting[0]}"
        return self._mistake(location, f"the variable {name} is not defined", fix)

    def _mistake(self, location: Location, problem: str, fix: str) -> Value:
        self._findings.append(Located(location, problem, fix))
        return Value(location, None, unreadable=True)
