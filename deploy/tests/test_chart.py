"""What the chart renders, as parsed objects."""

import re
from ipaddress import ip_address, ip_network

import pytest
import yaml

from support.cluster import CHART, IMAGE, helm

COMPONENT = "app.kubernetes.io/component"
MOUNTED = {
    "volumes": [{"name": "authority", "configMap": {"name": "ours"}}],
    "volumeMounts": [{"name": "authority", "mountPath": "/etc/ours"}],
}
PRODUCTION = {
    "publicUrl": "https://tally.test",
    "ingress": {"enabled": True, "tlsSecret": "certificate"},
    "postgres": {"urlSecret": "database"},
    "nats": {"urlSecret": "bus"},
    "data": {"accessMode": "ReadWriteMany"},
    "defaults": {"replicas": 2, "env": {"SHARED": "all", "NUMBER": 10_000_000}},
    "services": {"metering": {"maxReplicas": 6, "env": {"SHARED": "own"}, **MOUNTED}},
    "monitoring": {"namespace": "watching", "prometheusOperator": True, "dashboard": True},
}


def template(values):
    return helm("template", "tw", CHART, values={"image": IMAGE, "secrets": {"existing": "mine"}} | values)


@pytest.fixture(scope="module")
def production():
    done = template(PRODUCTION)
    assert done.returncode == 0, done.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each
    }


def variables(objects, name):
    (container,) = objects["Deployment", f"tw-{name}"]["spec"]["template"]["spec"]["containers"]
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": ""}, "None is published"),
        ({"defaults": {"replicas": 2}}, "ReadWriteMany"),
        ({"services": {"execution": {"maxReplicas": 3}}}, "ReadWriteMany"),
        ({"secrets": {"existing": ""}}, "new master key"),
        ({"ingress": {"enabled": True}}, "https"),
        ({"sandboxes": {"namespace": "default"}}, "of their own"),
        ({"services": {"gateway": {"replica": 2}}}, "replica"),
        ({"services": {"backlog": {"env": {"TALLYWORKS_LOCAL": True}}}}, "allowedNetworks"),
        ({"allowedNetworks": ["intranet"]}, "allowedNetworks"),
    ],
)
def test_a_harmful_or_misspelt_setting_is_refused(values, complaint):
    done = template(values)
    assert done.returncode
    assert complaint in done.stderr


def test_production_uses_the_operators_servers_and_secrets(production):
    assert not {"StatefulSet", "Secret"} & {kind for kind, _ in production}
    found = variables(production, "gateway")
    assert found["TALLYWORKS_DATABASE_URL"]["secretKeyRef"]["name"] == "database"
    assert found["TALLYWORKS_NATS_URL"]["secretKeyRef"]["name"] == "bus"
    assert found["TALLYWORKS_MASTER_KEY"]["secretKeyRef"]["name"] == "mine"
    assert production["Ingress", "tw"]["spec"]["tls"] == [
        {"hosts": ["tally.test"], "secretName": "certificate"}
    ]


def test_a_services_own_values_win_and_an_autoscaler_owns_the_count(production):
    assert [variables(production, name)["SHARED"] for name in ("metering", "catalog")] == ["own", "all"]
    assert variables(production, "catalog")["NUMBER"] == "10000000"
    metering = production["Deployment", "tw-metering"]["spec"]
    assert "replicas" not in metering
    assert MOUNTED["volumes"][0] in metering["template"]["spec"]["volumes"]
    assert MOUNTED["volumeMounts"][0] in metering["template"]["spec"]["containers"][0]["volumeMounts"]
    assert production["HorizontalPodAutoscaler", "tw-metering"]["spec"]["minReplicas"] == 2
    assert sum(kind == "PodDisruptionBudget" for kind, _ in production) == 6


def test_network_policies_admit_the_calls_that_the_code_makes_and_no_others(production):
    made = {
        (file.parts[file.parts.index("src") + 2], called)
        for file in CHART.parents[1].glob("*/src/tallyworks/**/*.py")
        for called in re.findall(r'runtime\.client\(\w+, "(\w+)"\)', file.read_text())
    }
    admitted = {
        (caller["podSelector"]["matchLabels"][COMPONENT], name.removeprefix("tw-"))
        for (kind, name), policy in production.items()
        if kind == "NetworkPolicy" and name.startswith("tw-")
        for caller in policy["spec"]["ingress"][0].get("from", ())
    }
    assert admitted == made | {("broker", "broker")}


def test_sandboxes_are_closed_and_egress_leaves_out_private_and_metadata_addresses(production):
    closed = production["NetworkPolicy", "closed"]["spec"]
    assert closed == {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    left_out = production["NetworkPolicy", "egress"]["spec"]["egress"][0]["to"][0]["ipBlock"]["except"]
    for address in ("10.96.0.1", "172.20.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200"):
        assert any(ip_address(address) in ip_network(network) for network in left_out)
