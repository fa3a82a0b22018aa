"""The manual's reference of the command line is made from these texts."""

import typer

from oceanhalo.cli.main import app

ROOT = typer.main.get_command(app)


def test_every_command_argument_and_flag_has_help():
    for command in (ROOT, *ROOT.commands.values()):
        assert command.help and [each.name for each in command.params if not each.help] == [], command.name


def test_a_flag_that_acts_otherwise_in_a_campaign_says_so_there_alone():
    bench, campaign = ({each.name: each.help for each in ROOT.commands[name].params} for name in ("bench", "campaign"))
    assert "share of the cores" in bench["threads"] and "By default 1" in campaign["threads"]
    assert bench["steps"] == campaign["steps"]
