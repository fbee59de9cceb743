"""No pod runs here, so the proxy for Kubernetes is held to the one that test_nomad.py tries."""

import re

from tests.api.harness import ROOT

NOMAD, KUBERNETES = ROOT / "deploy/nomad", ROOT / "deploy/kubernetes"


def rules_in(config):
    """Without the lines that say where it listens, where its files are, or who the nodes are."""
    text = config.read_text().partition("\ndefaults\n")[2]
    text = text.replace(" resolvers cluster init-addr none", "")
    its_own = re.compile(r"\{\{|^ *(bind|errorfile|server) |srv_is_up")
    return [line for line in text.splitlines() if not its_own.search(line)]


def test_its_proxy_has_the_rules_of_nomads():
    rules = rules_in(NOMAD / "haproxy.cfg.tpl")
    assert rules and rules_in(KUBERNETES / "haproxy.cfg") == rules
    refusal = "unavailable.http"
    assert (KUBERNETES / refusal).read_bytes() == (NOMAD / refusal).read_bytes()
