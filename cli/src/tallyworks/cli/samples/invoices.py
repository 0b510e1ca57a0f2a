"""One ticket on a small project."""

from tallyworks.scripted import Call, Reply, Request, call

TICKET = "Fix the rounding in totals: one item at 2.675 must come to 2.68"

FILES = {
    "README.md": "# Invoices\n\nA sample project. Totals are rounded to cents, and a half goes up.\n",
    "invoices.py": '''\
"""Invoice arithmetic."""

from decimal import Decimal


def total(prices):
    """The sum of prices given as strings, in whole cents."""
    return Decimal(f"{sum(map(float, prices)):.2f}")
''',
    "test_invoices.py": """\
import unittest
from decimal import Decimal

from invoices import total


class TotalTest(unittest.TestCase):
    def test_prices_add_up(self):
        self.assertEqual(total(["1.10", "2.20"]), Decimal("3.30"))

    def test_nothing_costs_nothing(self):
        self.assertEqual(total([]), Decimal("0.00"))
""",
}

_NEW_TEST = """\
    def test_half_a_cent_goes_up(self):
        self.assertEqual(total(["2.675"]), Decimal("2.68"))

    def test_nothing"""
_RUN_TESTS = Call("terminal", {"command": "python3 -m unittest"})


def _edit(path: str, old: str, new: str) -> Call:
    return Call("edit_file", {"path": path, "old": old, "new": new})


_DEVELOPER = [
    Reply(calls=[Call("read_file", {"path": path}) for path in ("invoices.py", "test_invoices.py")]),
    Reply(
        "First a test that shows the fault.",
        [_edit("test_invoices.py", "    def test_nothing", _NEW_TEST), _RUN_TESTS],
    ),
    Reply(
        "A float cannot hold 2.675, so the sum has to stay decimal.",
        [
            _edit("invoices.py", "import Decimal", "import ROUND_HALF_UP, Decimal"),
            _edit(
                "invoices.py",
                'Decimal(f"{sum(map(float, prices)):.2f}")',
                'sum(map(Decimal, prices), Decimal()).quantize(Decimal("0.01"), ROUND_HALF_UP)',
            ),
            _RUN_TESTS,
        ],
    ),
    call("report_done", summary="Sum prices as decimals and round a half up. Floats turned 2.675 into 2.67."),
]
_REVIEWER = [
    call("terminal", command="""python3 -c 'import invoices; print(invoices.total(["0.005", "1.12"]))'"""),
    call(
        "submit_verdict",
        verdict="approve",
        summary="The sum stays decimal, and the new test covers the ticket's case.",
    ),
]


def script(request: Request) -> Reply:
    replies = _REVIEWER if "submit_verdict" in request.tools else _DEVELOPER
    if request.step < len(replies):
        return replies[request.step]
    return call("report_blocked", reason="The demo's script has ended.")
