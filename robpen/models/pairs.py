"""The pairs that a design leaves for its fit to build."""

from robpen.inputs import Design
from robpen.inputs.arguments.columns import with_absorbed
from robpen.inputs.derived import with_pairs
from robpen.selection.pairs import promising_pairs
from robpen.selection.selection_model import search
from robpen.solver.specification import Specification


def with_needed_pairs(design: Design, spec: Specification, seed: int) -> Design:
    """The design with those of its pairs that the best model without them calls for."""
    group_of = spec.groups.of_columns(len(design.names))
    mains = [design.main_effects(names) for names in design.paired]
    sets = [group_of[list(each.values())] for each in mains]
    found = search(with_absorbed(spec, design, refit=True), seed)

    # The pairs and their names follow the order of the formula.
    name_of = {group_of[column]: name for each in mains for name, column in each.items()}
    names = list(name_of.values())
    rank_of = {group: rank for rank, group in enumerate(name_of)}
    ranks = [sorted(rank_of[group] for group in pair) for pair in promising_pairs(found, sets)]
    return with_pairs(design, [(names[first], names[second]) for first, second in sorted(ranks)])
