"""ruamel's parser, fixed at YAML 1.2, and taught where YAML allows a tab."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ruamel.yaml.docinfo import DocInfo
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.loader import BaseLoader

_TAB_INDENT_OR_TAB = re.compile(r"(?<![^\r\n])( *+\t[ \t]*+(?=[^\s#\0]))|\t")
_BLANK_LINE_REST = re.compile(r"\t[ \t]*+(?=[#\r\n\0])")
_TABS = re.compile(r"\t*")


def parse_events(text: str) -> Iterator[Any]:
    """Raises `MarkedYAMLError`, which always has a `problem` and a `problem_mark`."""
    parser = _Parser(text)
    try:
        while parser.check_event():
            yield parser.get_event()
    except (ValueError, OverflowError):
        problem = "an escape names no character"
        raise MarkedYAMLError(problem=problem, problem_mark=parser.get_mark()) from None
    except MarkedYAMLError as error:
        error.problem = error.problem or error.context
        error.problem_mark = error.problem_mark or error.context_mark
        # A quote that is left open runs on to the next one, and the parser stops just after that.
        quoted = parser.last_quoted
        if quoted and quoted.start_mark.line < quoted.end_mark.line == error.problem_mark.line:
            error.context, error.context_mark = "after a quoted scalar", quoted.start_mark
        raise


class _Parser(BaseLoader):
    """YAML allows a tab wherever a space separates, but for indentation. ruamel allows few.

    Its scanner decides by `peek` and copies text by `prefix`. So `peek` shows those tabs as
    spaces, and a value still keeps the tabs that it holds.
    """

    # It otherwise spends much of its time asking which version.
    scanner_processing_version = processing_version = (1, 2)
    doc_infos = (DocInfo(),)  # where it notes a %YAML line
    last_quoted: Any = None
    # It would look these up at each use, through properties.
    scanner: Any = None
    reader: Any = None

    def __init__(self, text: str) -> None:
        self.scanner = self.reader = self
        super().__init__(text)
        self._shown = _TAB_INDENT_OR_TAB.sub(lambda found: found[1] or " ", self.buffer)

    def peek(self, index: int = 0) -> str:
        return self._shown[self.pointer + index]

    def need_more_tokens(self) -> bool:
        """It asks this nine times for each token, and mostly no key is pending."""
        return (not self.tokens or bool(self.possible_simple_keys)) and super().need_more_tokens()

    def _with_tabs(self, scan: Callable[..., Any], *arguments: Any) -> Any:
        spaced, self._shown = self._shown, self.buffer
        result = scan(*arguments)
        self._shown = spaced
        return result

    def scan_flow_scalar(self, style: str) -> Any:
        self.last_quoted = self._with_tabs(super().scan_flow_scalar, style)
        return self.last_quoted

    def scan_block_scalar_indentation(self) -> Any:
        return self._with_tabs(super().scan_block_scalar_indentation)

    def scan_block_scalar_breaks(self, indent: int) -> Any:
        """A tab is text if it lies past the block's indentation, and otherwise it is blank."""
        breaks, end = self._with_tabs(super().scan_block_scalar_breaks, indent)
        while self.column < indent and (blank := _BLANK_LINE_REST.match(self.buffer, self.pointer)):
            self.forward(len(blank[0]))
            self.column = 1
            more, end = self._with_tabs(super().scan_block_scalar_breaks, indent)
            breaks += more
        return breaks, end

    def fetch_block_entry(self) -> None:
        """Any number of tabs after a dash count as one space, to line up the item's other keys."""
        super().fetch_block_entry()
        if (tabs := _TABS.match(self.buffer, self.pointer)) and tabs[0]:
            self.column -= len(tabs[0]) - 1
