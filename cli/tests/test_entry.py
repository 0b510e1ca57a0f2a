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
