"""Read the Boolean models of SBML-qual (Chaouiya et al. 2013, BMC Systems Biology 7:135)."""

import itertools
import operator
from collections.abc import Callable, Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bayesieve.data.errors import InputError, listing
from bayesieve.formulas.formula import Formula, Literal, join, negate

_GATES = {"and": "&", "or": "|", "xor": "^"}
_RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "leq": operator.le,
    "gt": operator.gt,
    "geq": operator.ge,
}

type Symbols = Mapping[str, Literal | float]  # a species is the literal that says that it is on


def read(content: bytes, source: str) -> tuple[list[str], list[Formula]]:
    """Each species' name, and its rule in the species' positions."""
    try:
        return _model(ElementTree.fromstring(content))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{source} can't be read as a Boolean network: {error}.") from None


def _model(root: Element) -> tuple[list[str], list[Formula]]:
    for element in root.iter():  # writers differ in their namespaces
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
    species = {each.get("id", ""): each for each in root.iter("qualitativeSpecies")}
    if not species:
        raise ValueError("it has no qualitative species, so it isn't SBML-qual")
    if wide := [key for key, each in species.items() if int(each.get("maxLevel", 1)) > 1]:
        raise ValueError(f"there are more than two levels of {listing(wide)}")
    symbols = {key: Literal(place, (1,)) for place, key in enumerate(species)}
    rules = dict[str, Formula]()
    for transition, output in ((t, o) for t in root.iter("transition") for o in t.iter("output")):
        if (key := output.get("qualitativeSpecies", "")) not in species:
            raise ValueError(f"a transition sets {key!r}, which is no species")
        if key in rules:
            raise ValueError(f"{key!r} is set by two transitions")
        rules[key] = _rule(transition, key, symbols)
    for key, each in species.items():
        if each.get("constant") in ("true", "1"):
            if rules.get(key, symbols[key]) != symbols[key]:
                raise ValueError(f"{key!r} is constant, but a transition sets it")
            if "initialLevel" in each.attrib:
                rules[key] = _is_on(each.attrib["initialLevel"], key)
    names = [each.get("name") or key for key, each in species.items()]
    # A species without a rule is an input, which keeps its value.
    formulas = [rules.get(key, symbols[key]) for key in species]
    return names if len(set(names)) == len(names) else list(species), formulas


def _rule(transition: Element, key: str, species: Mapping[str, Literal]) -> Formula:
    ends = [*transition.iter("input"), *transition.iter("output")]
    if effects := {end.get("transitionEffect", "none") for end in ends} - {"none", "assignmentLevel"}:
        raise ValueError(f"the transition of {key!r} is that of a Petri net ({min(effects)})")
    levels = {end.get("id", ""): end.get("thresholdLevel", end.get("outputLevel")) for end in ends}
    symbols = {name: float(level) for name, level in levels.items() if level is not None} | dict(species)
    default, terms = transition.find(".//defaultTerm"), list(transition.iter("functionTerm"))
    if default is None:
        if terms or transition.find(".//input") is not None:
            raise ValueError(f"the rule of {key!r} isn't given in full")
        return species[key]
    usually_on = _is_on(default.get("resultLevel", ""), key)
    exceptions = [term for term in terms if _is_on(term.get("resultLevel", ""), key) != usually_on]
    departs = join("|", [_condition(term.find("math/*"), symbols, key) for term in exceptions])
    return negate(departs) if usually_on else departs


def _is_on(level: str, key: str) -> bool:
    if level.strip() not in ("0", "1"):
        raise ValueError(f"{key!r} takes the level {level!r}, where only 0 and 1 are possible")
    return level.strip() == "1"


def _condition(element: Element | None, symbols: Symbols, key: str) -> Formula:
    """Read MathML."""
    if element is None:
        raise ValueError(f"a term in the rule of {key!r} has no condition")
    head, *arguments = element if element.tag == "apply" and len(element) else [element]
    if head.tag in ("true", "false"):
        return head.tag == "true"
    if head.tag in _RELATIONS and len(arguments) > 1:
        pairs = itertools.pairwise(_operand(argument, symbols, key) for argument in arguments)
        return join("&", [_relation(_RELATIONS[head.tag], *pair) for pair in pairs])
    if head.tag in _GATES:
        return join(_GATES[head.tag], [_condition(argument, symbols, key) for argument in arguments])
    if head.tag == "not" and len(arguments) == 1:
        return negate(_condition(arguments[0], symbols, key))
    if head.tag == "implies" and len(arguments) == 2:
        premise, conclusion = (_condition(argument, symbols, key) for argument in arguments)
        return join("|", [negate(premise), conclusion])
    raise ValueError(f"the rule of {key!r} has <{head.tag}> in place of a condition")


def _operand(element: Element, symbols: Symbols, key: str) -> Literal | float:
    text = (element.text or "").strip()
    if element.tag == "cn" and not len(element):
        return float(text)
    if element.tag == "ci" and text in symbols:
        return symbols[text]
    raise ValueError(f"the rule of {key!r} compares {text or element.tag!r}, which is no species or level")


def _relation(holds: Callable, left: Literal | float, right: Literal | float) -> Formula:
    """The OR of the levels at which the two sides stand in this relation."""

    def cases(side: Literal | float) -> list[tuple[float, Formula]]:
        return [(0, negate(side)), (1, side)] if isinstance(side, Literal) else [(side, True)]

    pairs = list(itertools.product(cases(left), cases(right)))
    true = [join("&", [first, second]) for (a, first), (b, second) in pairs if holds(a, b)]
    return True if len(true) == len(pairs) else join("|", true)
