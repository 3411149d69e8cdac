"""Rewrites the variables of a shell script as references to bash variables.

No value enters the script's text, so misreading the script cannot turn one into code. The script
is read for two things: which quotes a variable is in, and whether bash would do arithmetic on
it, since arithmetic runs any command that it finds in a value such as `a[$(command)]`.
"""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from tidegate.workflows.definition.parameters import ExpressionError
from tidegate.workflows.definition.variables import VARIABLE, Reference, parse_reference, references
from tidegate.workflows.nodes.shell.shebang import interpreter_of

_WORD_START = r"(?<![^\s;&|()`])"
_WORD_END = r"(?![^\s;&|()`])"
_COMMENT = re.compile(rf"{_WORD_START}#[^\n]*")
_KEYWORD = re.compile(
    rf"{_WORD_START}(?:case(?= .*? in\b)|esac|\[\[|\]\]|let"
    rf"|(?:declare|local|typeset)(?: +-\w+)* +-\w*i\w*){_WORD_END}"
)
_COMMAND_START = re.compile(r"(?:\A|[\n;&|(){`!]|\b(?:then|do|else|if|elif|while|until))[ \t]*\Z")
_ELEMENT_ASSIGNMENT = re.compile(rf"{_WORD_START}(\w*)\[(?=(?:[^\]\n]|\][.\[}}])*\]\+?=)")
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|()<>'"\\])+)""")
_COMPARISON = r"-(?:eq|ne|lt|le|gt|ge)"
_WORD = r"""(?:\$\{[^}\n]*\}|"[^"\n]*"|'[^'\n]*'|\$\([^)\n]*\)|[^\s&|()])++"""
_BLANKS = r"(?:\s|\\\n)+"
_COMPARED_WORD = re.compile(
    rf"{_WORD_START}(?:{_COMPARISON}{_BLANKS}{_WORD}|{_WORD}(?={_BLANKS}{_COMPARISON}\s))"
)
_PARAMETER_NAME = re.compile(r"[#!]?(?:\w+|[@*])")
_LOOK_BACK_CHARS = 80


class Slot(NamedTuple):
    variable: str  # bash's name for it
    reference: Reference
    arithmetic: bool


def prepare_script(text: str, params: Container[str]) -> tuple[str, list[Slot]]:
    """The script to run, and the bash variables that must be set first."""
    reader = _Reader(text.removeprefix("\ufeff").replace("\r\n", "\n"), params, {})
    if not interpreter_of(reader.text).is_bash:
        return _for_other_interpreter(reader.text, params), []
    try:
        reader.commands()
    except RecursionError:
        raise ExpressionError("the script is nested too deeply", "look for an open quote") from None
    return "".join(reader.written), list(reader.slots.values())


def views_in(slots: Iterable[Slot]) -> list[str]:
    """Those that the script names as `${read.VIEW}`."""
    return list(dict.fromkeys(s.reference.name for s in slots if s.reference.source == "read"))


def _for_other_interpreter(text: str, params: Container[str]) -> str:
    """Its language is unknown, so there is no place in it where a value is sure to stay text."""
    for reference in references(text):
        if _is_ours(reference, params):
            raise ExpressionError(
                f"{reference.text} cannot be used in a script whose #! line does not name bash",
                "name bash there, use a `python` node, or write $${ for a literal ${",
            )
    return text.lstrip().replace("$${", "${")


def _is_ours(reference: Reference, params: Container[str]) -> bool:
    if reference.source == "param":
        return reference.name in params
    return reference.source != "unknown"


class _Reader:
    """Each method copies one construct, from just after its opening to just after its end."""

    def __init__(
        self, text: str, params: Container[str], slots: dict[tuple[str, bool], Slot]
    ) -> None:
        self.text = text
        self.params = params
        self.slots = slots
        self.at = 0
        self.written: list[str] = []
        self._arithmetic_depth = 0
        self._arithmetic_until = 0  # the end of a word that `[[ ]]` compares as a number
        self._in_test = False
        self._documents: list[tuple[re.Match[str], int]] = []  # each with its index in `written`

    def commands(self, closing: str = "") -> None:
        cases = 0
        while self._more():
            if closing and not (cases and closing == ")") and self._take(closing):
                return
            if keyword := self._keyword():
                cases = max(0, cases + (keyword == "case") - (keyword == "esac"))
            elif not self._syntax():
                self._unquoted()

    def _keyword(self) -> str:
        found = _KEYWORD.match(self.text, self.at)
        before = self.text[max(0, self.at - _LOOK_BACK_CHARS) : self.at] if found else ""
        if not found or not (found[0] == "]]" or _COMMAND_START.search(before)):
            return ""
        self._copy(len(found[0]))
        if found[0] in ("[[", "]]"):
            self._in_test = found[0] == "[["
        elif found[0] not in ("case", "esac"):
            self._arithmetic_depth += 1
            while self._more() and self.text[self.at] not in "\n;&|)`#":
                self._unquoted()
            self._arithmetic_depth -= 1
        return found[0]

    def _syntax(self) -> bool:
        """Copies what has a meaning only between commands and words, if that is next."""
        if self._in_test and (found := _COMPARED_WORD.match(self.text, self.at)):
            self._arithmetic_until = found.end()
        element = _ELEMENT_ASSIGNMENT.match(self.text, self.at)
        if found := _COMMENT.match(self.text, self.at):
            self._copy(len(found[0]))
        elif element and self._is_indexed(element[1]):
            self._copy(len(element[0]))
            self._arithmetic("[", "]")
        elif self._take("<<<"):
            pass
        elif found := _HERE_DOCUMENT.match(self.text, self.at):
            self._documents.append((found, len(self.written)))
            self._copy(len(found[0]))
        elif self._take("\n"):
            while self._documents:
                self._here_document(*self._documents.pop(0))
        elif self._take("("):
            self._parenthesis()
        else:
            return False
        return True

    def _parenthesis(self) -> None:
        if self.text.startswith("(", self.at) and self._closes_doubled():
            self._arithmetic("(", ")")
        else:
            self._subshell(")")

    def _subshell(self, closing: str) -> None:
        """Its words are ordinary ones, even where what it prints goes into arithmetic."""
        outer = self._arithmetic_depth, self._arithmetic_until, self._in_test
        self._arithmetic_depth = self._arithmetic_until = 0
        self.commands(closing)
        self._arithmetic_depth, self._arithmetic_until, self._in_test = outer

    def _closes_doubled(self) -> bool:
        """Tells `((1 + 2))` from `((a; b) | c)`."""
        depth = 0
        for at in range(self.at, len(self.text)):
            depth += (self.text[at] == "(") - (self.text[at] == ")")
            if depth == 0:
                return self.text.startswith("))", at)
        return True

    def _unquoted(self) -> None:
        if self._take("$'"):
            self._single_quoted("$'")
        elif self._take("'"):
            self._single_quoted("'")
        else:
            self._expandable(quoted=False)

    def _expandable(self, *, quoted: bool) -> None:
        if self._take('"'):
            while self._more() and not self._take('"'):
                self.expansion()
        else:
            self.expansion(quoted=quoted)

    def _single_quoted(self, opening: str) -> None:
        while self._more() and not self._take("'"):
            if replacement := self.variable():
                self.written.append("${" if replacement == "${" else f"'{replacement}{opening}")
            else:
                self._copy(2 if opening == "$'" and self.text[self.at] == "\\" else 1)

    def expansion(self, *, quoted: bool = True) -> None:
        """Copies one expansion, or one character."""
        if replacement := self.variable():
            self.written.append(replacement)
            if replacement == "${":
                self._parameter(quoted)
        elif self._take("${"):
            self._parameter(quoted)
        elif self._take("$("):
            self._parenthesis()
        elif self._take("$["):
            self._arithmetic("[", "]")
        elif self._take("`"):
            self._subshell("`")
        else:
            self._copy(2 if self.text[self.at] == "\\" else 1)

    def _parameter(self, quoted: bool) -> None:
        if name := _PARAMETER_NAME.match(self.text, self.at):
            self._copy(len(name[0]))
        if name and self._is_indexed(name[0].lstrip("#!")) and self._take("["):
            self._arithmetic("[", "]")
        if re.match(r":[^-=?+]", self.text[self.at : self.at + 2]):
            self._arithmetic("{", "}")
        else:
            while self._more() and not self._take("}"):
                if quoted:
                    self._expandable(quoted=True)
                else:
                    self._unquoted()

    def _is_indexed(self, array: str) -> bool:
        """The keys of an associative array are text, and those of any other are arithmetic."""
        associative = rf"(?:declare|local|typeset) +-\w*A\w* +{re.escape(array)}\b"
        return not re.search(associative, self.text)

    def _arithmetic(self, opening: str, closing: str) -> None:
        self._arithmetic_depth += 1
        depth = 1
        while self._more() and depth:
            depth += (self.text[self.at] == opening) - (self.text[self.at] == closing)
            self._unquoted()
        self._arithmetic_depth -= 1

    def _here_document(self, opening: re.Match[str], index: int) -> None:
        delimiter = re.sub(r"""['"\\]""", "", opening[2])
        indent = r"\t*" if opening[1] else ""
        ending = re.compile(rf"^{indent}{re.escape(delimiter)}$|\Z", re.MULTILINE)
        last_line = ending.search(self.text, self.at)
        assert last_line
        body = _Reader(self.text[self.at : last_line.start()], self.params, self.slots)
        self.at = last_line.end()
        if delimiter == opening[2]:
            while body._more():
                body.expansion()
        elif not VARIABLE.search(body.text):
            body.written.append(body.text)
        else:
            # Nothing expands under a quoted delimiter, so escape the text and drop the quotes.
            body._escape_all()
            delimiter = f"TIDEGATE_END_{index}"
            self.written[index] = f"<<{opening[1]}{delimiter}"
        self.written += [*body.written, delimiter if last_line[0] else ""]
        self._take("\n")

    def _escape_all(self) -> None:
        while self._more():
            if replacement := self.variable():
                self.written.append("\\${" if replacement == "${" else replacement)
            else:
                self.written.append("\\" if self.text[self.at] in "\\$`" else "")
                self._copy(1)

    def variable(self) -> str:
        """Passes over the variable of ours that is next, if any, and gives what replaces it."""
        if not (found := VARIABLE.match(self.text, self.at)):
            return ""
        if found[0] == "$${":
            self.at = found.end()
            return "${"
        reference = parse_reference(found[0])
        if not _is_ours(reference, self.params):
            return ""
        arithmetic = self._arithmetic_depth > 0 or self.at < self._arithmetic_until
        self.at = found.end()
        new = Slot(f"tidegate_value_{len(self.slots) + 1}", reference, arithmetic)
        name = self.slots.setdefault((reference.text, arithmetic), new).variable
        if arithmetic:
            return f"${{{name}?arithmetic needs a whole number}}"
        # One word, with or without double quotes around it.
        return f'${{{name}+"${name}"}}'

    def _more(self) -> bool:
        return self.at < len(self.text)

    def _take(self, expected: str) -> bool:
        if found := self.text.startswith(expected, self.at):
            self._copy(len(expected))
        return found

    def _copy(self, count: int) -> None:
        self.written.append(self.text[self.at : self.at + count])
        self.at += count
