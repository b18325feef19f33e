import pytest

import bayesieve as bs
from bayesieve.diagnostics.answers.network_scores import rule_scores

MODEL = """<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core"
  xmlns:q="http://www.sbml.org/sbml/level3/version1/qual/version1"><model>
<q:listOfQualitativeSpecies>
  <q:qualitativeSpecies q:id="A" q:maxLevel="1" q:constant="false" q:initialLevel="0"/>
  <q:qualitativeSpecies q:id="s2" q:name="B" q:constant="true" q:initialLevel="1"/>
  <q:qualitativeSpecies q:id="C" q:constant="true"/>
</q:listOfQualitativeSpecies>
<q:listOfTransitions><q:transition>
  <q:listOfInputs>
    <q:input q:id="theta" q:qualitativeSpecies="s2" q:thresholdLevel="1" q:transitionEffect="none"/>
    <q:input q:qualitativeSpecies="C" q:transitionEffect="none"/>
  </q:listOfInputs>
  <q:listOfOutputs><q:output q:qualitativeSpecies="A" q:transitionEffect="assignmentLevel"/></q:listOfOutputs>
  <q:listOfFunctionTerms><q:defaultTerm q:resultLevel="0"/>
    <q:functionTerm q:resultLevel="1"><math xmlns="http://www.w3.org/1998/Math/MathML"><apply><and/>
      <apply><geq/><ci> s2 </ci><ci>theta</ci></apply>
      <apply><gt/><cn type="integer">1</cn><ci>C</ci></apply>
    </apply></math></q:functionTerm>
  </q:listOfFunctionTerms>
</q:transition></q:listOfTransitions></model></sbml>"""


@pytest.fixture
def read(tmp_path):
    def changed(*changes):
        text = MODEL
        for old, new in changes:
            text = text.replace(old, new)
        (tmp_path / "model.sbml").write_text(text)
        return bs.Network.read(tmp_path / "model.sbml")

    return changed


def test_named_thresholds_constants_and_inputs_are_read(read):
    assert read().to_text().splitlines()[1:] == ["A, B & !C", "B, 1", "C, C"]


def test_a_rule_may_be_given_by_where_it_is_off(read):
    swapped = [('Term q:resultLevel="0"/', 'Term q:resultLevel="1"/'), ('"1"><math', '"0"><math')]
    assert read(*swapped).formulas["A"] == "~B | C"


def test_two_species_may_be_compared(read):
    assert read(("<ci>theta</ci>", "<ci>A</ci>")).formulas["A"] == "~C & (~A | B)"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (('maxLevel="1"', 'maxLevel="2"'), "more than two levels of 'A'"),
        (('"1"><math', '"2"><math'), "takes the level '2'"),
        (('q:thresholdLevel="1"', ""), "compares 'theta'"),
        (("assignmentLevel", "production"), "Petri net"),
        (('<q:defaultTerm q:resultLevel="0"/>', ""), "isn't given in full"),
        (('constant="false"', 'constant="true"'), "is constant"),
        (("<and/>", "<plus/>"), "<plus>"),
        (("q:qualitativeSpecies q:id", "species id"), "isn't SBML-qual"),
        (("</sbml>", ""), "line"),
    ],
)
def test_what_a_boolean_network_cannot_hold_is_refused(read, change, cause):
    with pytest.raises(bs.InputError, match=cause):
        read(change)


def test_published_models_equal_their_bnet_twins(shared_data):
    paths = list((shared_data / "boolean_models").glob("*.sbml"))
    assert paths
    for path in paths:
        twin = bs.Network.read(path.with_suffix(".bnet"))
        assert rule_scores(bs.Network.read(path), twin)["correct_rate"] == 1
