"""Where pushes and commands come from: the command line, then the environment, then the config."""

import os
from argparse import Namespace
from importlib.util import find_spec

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.liveness.checks import HALTS
from rlwatch_tui.cli.reading import complain
from rlwatch_tui.config.config import Config, Delivery
from rlwatch_tui.config.loading import ConfigError, rule_names
from rlwatch_tui.config.table import unknown
from rlwatch_tui.text.formatting import how_to_install


def delivery_for(options: Namespace) -> Delivery:
    configured: Delivery = options.config.delivery
    urls = options.notify or os.environ.get("RLWATCH_NOTIFY", "").split() or configured.urls
    if urls and find_spec("apprise") is None:
        raise ConfigError(f"pushes need Apprise: {how_to_install('apprise')}")
    rules = _rules("--on-alert-rules", options.on_alert_rules, options.config)
    stop_rules = _rules("--stop-on", options.stop_on, options.config)
    _require_critical(stop_rules, options.config)
    command = options.on_alert or os.environ.get("RLWATCH_ON_ALERT") or configured.command
    if rules and not command:
        complain("--on-alert-rules does nothing without --on-alert")
    if options.remote_paths and (command or stop_rules or options.keep_good):
        _refuse_for_remote_runs(options)
    severity = configured.severity
    if options.notify_on:
        severity = Severity[options.notify_on.upper()]
    return configured._replace(
        urls=tuple(urls),
        severity=severity,
        command=command,
        command_rules=rules or configured.command_rules,
        stop_rules=stop_rules,
        keep_good=options.keep_good,
    )


def _refuse_for_remote_runs(options: Namespace) -> None:
    refusal = (
        "--on-alert, --stop-on and --keep-good do not act on ssh:// runs; use them on the host"
    )
    was_asked = options.on_alert or options.stop_on or options.keep_good
    if was_asked and not (options.paths or options.lists_jobs):
        raise ConfigError(refusal)
    complain(refusal)


def _rules(option: str, given: str | None, config: Config) -> tuple[str, ...]:
    rules = tuple(name.strip() for name in (given or "").split(",") if name.strip())
    valid = rule_names(config.custom)
    for name in rules:
        if name not in valid:
            raise ConfigError(unknown(f"{option}: no rule is called {name}", name, valid))
    return rules


def _require_critical(stop_rules: tuple[str, ...], config: Config) -> None:
    """A rule that cannot turn critical would never stop the job."""
    able = [rule.name for rule in config.rules() if rule.may_be_critical]
    able += [name for name in HALTS if name not in config.muted]
    for name in stop_rules:
        if name not in able:
            why = "is muted" if name in config.muted else "never turns critical"
            raise ConfigError(f"--stop-on: {name} {why}; these can: {', '.join(able)}")
