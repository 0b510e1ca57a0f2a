"""The rules under which a container has egress."""

from collections.abc import Iterable

from tallyworks.broker.environment import METADATA_NETWORKS, own_networks

# Engines show the host, its loopback included, and the other containers at addresses of their own choice
# within these.
PRIVATE_NETWORKS = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),
    *("198.18.0.0/15", "224.0.0.0/3"),
)
# Runs in the container that holds the network, before any other joins it. A name server may be at an address
# that is otherwise refused, so only its port is opened.
SCRIPT = """
set -e
{
    echo '*filter'
    echo ':INPUT DROP'
    echo '-A INPUT -i lo -j ACCEPT'
    echo '-A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT'
    echo '-A OUTPUT -o lo -j ACCEPT'
    while read -r key address _; do
        case "$key $address" in nameserver*:*) ;; nameserver*)
            echo "-A OUTPUT -d $address -p udp --dport 53 -j ACCEPT"
            echo "-A OUTPUT -d $address -p tcp --dport 53 -j ACCEPT"
        esac
    done </etc/resolv.conf
    echo "$1"
    echo COMMIT
} | iptables-restore
[ ! -e /proc/net/if_inet6 ] || printf '%s\\n' '*filter' ':OUTPUT DROP' '-A OUTPUT -o lo -j ACCEPT' COMMIT |
    ip6tables-restore
echo guarded
read -r _
"""


def rules(allowed: Iterable[object]) -> str:
    """The first that matches decides, so nothing opens this machine's addresses or a metadata service."""
    verdicts = [
        *((network, "REJECT") for network in (*METADATA_NETWORKS, *sorted(own_networks()))),
        *((network, "ACCEPT") for network in map(str, allowed) if ":" not in network),
        *((network, "REJECT") for network in PRIVATE_NETWORKS),
    ]
    return "\n".join(f"-A OUTPUT -d {network} -j {verdict}" for network, verdict in verdicts)
