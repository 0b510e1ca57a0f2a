from datetime import date

import pytest

from tallyworks.cli.commands.spend import period
from tallyworks.cli.output import Problem

NOTHING = dict.fromkeys(("since", "until", "days", "month"))
TODAY = date(2028, 3, 1)


@pytest.mark.parametrize(
    ("given", "since", "until"),
    [
        ({}, None, None),
        ({"days": 1}, "2028-03-01", None),
        ({"days": 30}, "2028-02-01", None),
        ({"month": "2028-02"}, "2028-02-01", "2028-02-29"),
        ({"month": "2027-12"}, "2027-12-01", "2027-12-31"),
    ],
)
def test_a_period_includes_both_ends(given, since, until):
    assert period(TODAY, **NOTHING | given) == {"since": since, "until": until}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"days": 1, "until": "2028-01-01"}, "one way"),
        ({"month": "July"}, "like 2026-07"),
        ({"since": "2028-01-02", "until": "2028-01-01"}, "before it begins"),
    ],
)
def test_a_bad_period_names_its_fault(given, said):
    with pytest.raises(Problem, match=said):
        period(TODAY, **NOTHING | given)
