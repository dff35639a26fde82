"""Curves and pairs, which are made from the terms that a design already has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array
from robpen.columns.missing import lacking
from robpen.columns.passes import dense
from robpen.inputs.curves import basis_of
from robpen.inputs.expand import check_finite, joined_missing_cells, with_missing_cells
from robpen.inputs.layout import Block, Layout, Part, assemble, curve_name, row_products
from robpen.inputs.limit import check_size
from robpen.inputs.record import Design
from robpen.inputs.variable import Variable


def with_curves(design: Design, names: Iterable[str]) -> Design:
    """The design with a curve for each of these terms that is a number and can bend."""
    counts = np.ones(len(design.rows)) if design.freq_weights is None else design.freq_weights
    weights = counts if design.sampling_weights is None else counts * design.sampling_weights
    terms = []
    for name in names:
        if name not in design.names:
            continue
        x = _cells(design, name)[:, 0]
        known = ~np.isnan(x) & (weights > 0)
        basis = basis_of(x[known], weights[known], counts[known].sum())
        if basis is not None:
            if curve_name(name) in design.names:
                raise ValueError(
                    f"A column and a curve are both named {curve_name(name)!r}. Rename the column."
                )
            width = basis.values.shape[1]
            labels = [f"{curve_name(name)}[{j}]" for j in range(width)]
            part = Part(_part(design, name).variable, labels, basis=basis)
            terms.append((curve_name(name), [part], basis.at(x)))
            check_size(len(x), width * len(terms))
    return _extended(design, terms)


def with_pairs(design: Design, pairs: Iterable[tuple[str, str]]) -> Design:
    """The design with the products of these pairs of its main effects, and no more to come."""
    terms = []
    for first, second in pairs:
        if f"{first}:{second}" in design.terms or f"{second}:{first}" in design.terms:
            continue
        parts = [_part(design, first), _part(design, second)]
        with np.errstate(over="ignore", invalid="ignore"):
            products = row_products(_cells(design, first), _cells(design, second))
        check_finite(Block(0, parts), products, design.rows)
        terms.append((f"{first}:{second}", parts, products))
    return replace(_extended(design, terms), paired=())


def _cells(design: Design, name: str) -> Array:
    """A term's columns, with NaN in the rows that lack them."""
    columns = design.locate(name, "The formula")
    cells = dense(design.exog, columns).T
    if design.missing_cells is None:
        return cells
    return np.where(lacking(design.missing_cells, columns)[:, None], np.nan, cells)


def _part(design: Design, name: str) -> Part:
    """The recipe for a main effect."""
    layout = design.layout
    if name not in design.terms:
        return Part(Variable(name, None, 1), [name])
    assert layout.block_of is not None
    return layout.blocks[layout.block_of[design.terms[name][0]]].parts[0]


def _extended(design: Design, terms: Sequence[tuple[str, list[Part], Array]]) -> Design:
    """The design with more terms after its own. Each has a name, its parts and its cells."""
    if not terms:
        return design
    layout = design.layout
    names = design.names.tolist()
    blocks = list(layout.blocks)
    block_of = [-1] * len(names) if layout.block_of is None else layout.block_of.tolist()
    spans = dict(design.terms)
    pieces = [(np.arange(len(names)), design.exog, design.missing_cells)]
    for name, parts, cells in terms:
        block = Block(len(names), parts)
        spans[name] = block.start + np.arange(cells.shape[1])
        pieces.append((spans[name], *with_missing_cells(cells, spans[name], design.rows)))
        names += block.names()
        block_of += [len(blocks)] * cells.shape[1]
        blocks.append(block)
    layout = Layout(pd.Index(names, dtype=str), blocks, np.array(block_of, np.intp))
    layout.check_names()
    exog = assemble([(at, cells) for at, cells, _ in pieces], len(design.rows))
    missing_cells: sparse.csc_array | None = joined_missing_cells(pieces, exog.shape)
    return replace(
        design,
        exog=exog,
        names=layout.names,
        terms=spans,
        missing_cells=missing_cells,
        _layout=layout,
    )
