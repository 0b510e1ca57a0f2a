import subprocess
import sys

CTRL_C_IN_AN_IMPORT = """
import runpy, sys

def interrupt(event, arguments):
    if event == "import" and arguments[0] == "typer":
        raise KeyboardInterrupt

sys.addaudithook(interrupt)
runpy.run_module("tallyworks.cli", run_name="__main__")
"""


def test_ctrl_c_while_the_commands_load_prints_no_traceback():
    done = subprocess.run([sys.executable, "-c", CTRL_C_IN_AN_IMPORT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


def test_a_command_loads_only_its_own_feature_and_nothing_of_the_services():
    script = "import sys; from tallyworks.cli.main import build; build('budget'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if ".commands." in name] == ["tallyworks.cli.commands.budgets"]
    assert not {"grpc", "sqlalchemy", "google.protobuf", "rich"} & set(loaded)
