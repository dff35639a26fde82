"""The link of a statsmodels family."""

from typing import Any

from statsmodels.genmod.families import links as sm

from robpen.families import Binomial, Family, LocationScale, links, other_links
from robpen.families.linked import Linked

_OF_A_CHANCE = {"log": other_links.LogOfChance(), "identity": other_links.Chance()}


def name_of(link: Any) -> str:
    """A link's name. Its class may be spelt in either case, or be a power."""
    if isinstance(link, sm.Power):
        return other_links.Power(float(link.power)).name if link.power else "log"
    return type(link).__name__.lower()


def of_binomial(link: Any) -> str:
    """The binomial family's own link, beneath any other."""
    name = "logit" if link is None else name_of(link)
    return name if name in links.BY_NAME else "logit"


def with_link(family: Family, link: Any) -> Family:
    """The family under a statsmodels link, or under its usual one if that is None."""
    name = family.link_name if link is None else name_of(link)
    if name == family.link_name:
        return family
    if isinstance(family, Binomial):
        allowed = [*links.BY_NAME, *_OF_A_CHANCE]
        other = _OF_A_CHANCE.get(name)
    elif family.linear and family != LocationScale():
        raise ValueError(f"The {name} link needs normal errors, so it takes no errors=.")
    elif family.linear:
        allowed = ["identity", "log"]
        other = other_links.LogOfMeasurement() if name == "log" else None
    else:
        allowed = ["log", "a power"]
        other = other_links.Power(float(link.power)) if isinstance(link, sm.Power) else None
    if other is None:
        raise ValueError(
            f"family: the {family.name} family takes the link {' or '.join(allowed)}, not {name}. "
            f"Pass family={family.name!r}, or set the link of the statsmodels family."
        )
    return Linked(family, other)
