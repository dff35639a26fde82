"""A summary as text, HTML, LaTeX and CSV. Names from the data stay text in each."""

import csv
import html
import io
import re
import textwrap
from dataclasses import dataclass
from functools import cached_property

from statsmodels.iolib import summary as statsmodels
from statsmodels.iolib.table import SimpleTable

# As in statsmodels.
WIDTH = 78
Cells = list[list[str]]

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {c: "{" + c + "}" for c in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$"}
_NUMBER = re.compile(r"[-+]?(\d[\d.]*(e[-+]?\d+)?|inf)")


def printable(text: str) -> str:
    """``text`` on one line, with control characters spelled out."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def numbered(notes: list[str]) -> list[str]:
    """The notes as a summary lists them."""
    return [printable(f"[{number}] {text}") for number, text in enumerate(notes, 1)]


def wrap(text: str, indent: str = "") -> list[str]:
    """The lines of a note."""
    return textwrap.wrap(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


@dataclass(repr=False)
class Summary(statsmodels.Summary):
    """Alerts, the model, the coefficients, the influence block and notes."""

    title: str
    alerts: list[str]
    #: Two pairs of label and value in each row; in ``influence``, the last rows have one pair.
    model: Cells
    coefficients: Cells
    influence: Cells
    notes: list[str]

    def __repr__(self) -> str:
        return self.as_text()

    @property
    def _blocks(self) -> list[Cells]:
        return [block for block in (self.model, self.coefficients, self.influence) if block]

    @cached_property
    def tables(self) -> list[SimpleTable]:  # type: ignore[override]
        """The blocks as statsmodels tables."""
        return [
            SimpleTable([row + [""] * (len(block[0]) - len(row)) for row in block])
            for block in self._blocks
        ]

    @property
    def extra_txt(self) -> str:  # type: ignore[override]
        """The alerts and the notes."""
        return "\n".join([*self.alerts, *self.notes])

    def as_text(self) -> str:
        """The summary as plain text."""
        sizes = [max(map(len, column)) for column in zip(*self.coefficients, strict=True)]
        sizes[1:] = [max(size + 2, 7 if len(sizes) > 7 else 10) for size in sizes[1:]]
        paired = [row for row in self.model + self.influence if len(row) == 4]
        halves = [len(row[i] + row[i + 1]) + 1 for row in paired for i in (0, 2)]
        width = max(WIDTH, sum(sizes), 2 * max(halves) + 4)
        sizes[0] += width - sum(sizes)
        header, *body = (
            (row[0].ljust(sizes[0]) + "".join(map(str.rjust, row[1:], sizes[1:]))).rstrip()
            for row in self.coefficients
        )

        def pairs(row: list[str]) -> str:
            if len(row) == 2:
                return " ".join(row)
            left = row[0] + row[1].rjust(width // 2 - 2 - len(row[0]))
            return f"{left}    {row[2]}{row[3].rjust(width - len(left) - 4 - len(row[2]))}".rstrip()

        rule = "=" * width
        lines = [self.title.center(width).rstrip(), rule]
        if self.alerts:
            lines += [*(line for alert in self.alerts for line in wrap(alert)), rule]
        lines += [*map(pairs, self.model), rule, header, "-" * width, *body, rule]
        if self.influence:
            lines += [*map(pairs, self.influence), rule]
        return "\n".join(lines + [line for note in self.notes for line in wrap(note, "    ")])

    def as_html(self) -> str:
        """The summary as HTML."""

        def cells(row: list[str], block: Cells) -> str:
            if len(row) == 2:
                return '<th>{}</th><td colspan="3">{}</td>'.format(*map(html.escape, row))
            heads = (
                range(0, 4, 2)
                if block is not self.coefficients
                else range(len(row) if row is block[0] else 1)
            )
            tags = ["th" if i in heads else "td" for i in range(len(row))]
            return "".join(
                f"<{tag}>{html.escape(cell)}</{tag}>" for tag, cell in zip(tags, row, strict=True)
            )

        parts = [f"<p><strong>{html.escape(alert)}</strong></p>" for alert in self.alerts]
        for block in self._blocks:
            caption = f"<caption>{html.escape(self.title)}</caption>\n" * (block is self.model)
            rows = "\n".join(f"<tr>{cells(row, block)}</tr>" for row in block)
            parts.append(f'<table class="simpletable">\n{caption}{rows}\n</table>')
        return "\n".join(parts + [f"<p>{html.escape(note)}</p>" for note in self.notes])

    def as_latex(self) -> str:
        """The summary as LaTeX, which needs the booktabs package."""
        escape = str.maketrans(_LATEX)
        lines = [r"\begin{center}", rf"\textbf{{{self.title.translate(escape)}}}\par"]
        lines += [rf"\textbf{{{alert.translate(escape)}}}\par" for alert in self.alerts]
        for block in self._blocks:
            layout = "l" + "r" * (len(block[0]) - 1) if block is self.coefficients else "lrlr"
            lines += [rf"\begin{{tabular}}{{{layout}}}", r"\toprule"]
            for row in block:
                cells = [cell.translate(escape) for cell in row]
                if len(row) == 2:
                    cells[1] = rf"\multicolumn{{3}}{{l}}{{{cells[1]}}}"
                lines.append(
                    " & ".join(cells) + r" \\" + r" \midrule" * (row is self.coefficients[0])
                )
            lines += [r"\bottomrule", r"\end{tabular}\par"]
        return "\n".join(
            [*lines, r"\end{center}", *(note.translate(escape) + r"\par" for note in self.notes)]
        )

    def as_csv(self) -> str:
        """The summary as CSV. Text that a spreadsheet would run gets an apostrophe in front."""
        rows = [[line] for line in (self.title, *self.alerts)]
        rows += [row for block in self._blocks for row in block] + [[note] for note in self.notes]
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        return out.getvalue()


def _inert(cell: str) -> str:
    return (
        "'" + cell
        if cell.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell)
        else cell
    )
