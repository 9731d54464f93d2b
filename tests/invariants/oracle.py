"""The hard rules once more, node by node in plain Python over manifests. It shares no code with the scheduler.

It knows only what `features` generates: whole cpus, `matchLabels`, and tolerations by key.
"""

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
BAD_CONDITIONS = {("Ready", "False"), ("Ready", "Unknown"), ("NetworkUnavailable", "True")}


def broken_rules(pod, node, nodes, placed, namespaces):
    """`placed` pairs each other pod with the name of its node."""
    here = [other for other, where in placed if where == node["metadata"]["name"]]
    located = [(other, nodes[where]) for other, where in placed if where in nodes]
    kept = {
        "cpu": not cpu(pod) or sum(map(cpu, [pod, *here])) <= int(node["status"]["allocatable"]["cpu"]),
        "pod count": len(here) < int(node["status"]["allocatable"]["pods"]),
        "ports": not any(ports(pod) & ports(other) for other in here),
        "cordon": not node["spec"].get("unschedulable"),
        "conditions": not any((c["type"], c["status"]) in BAD_CONDITIONS for c in node["status"]["conditions"]),
        "taints": tolerates(pod, node),
        "selector": selects(pod, node),
        "gates": not pod["spec"].get("schedulingGates"),
        "affinity": has_partner(pod, node, located, namespaces),
        "anti-affinity": not any(
            repels(pod, other, node, there, namespaces) or repels(other, pod, node, there, namespaces)
            for other, there in located
        ),
        "spread": all(spreads(pod, rule, node, nodes, located) for rule in constraints(pod)),
    }
    return [rule for rule, holds in kept.items() if not holds]


def labels(manifest):
    return manifest["metadata"].get("labels", {})


def cpu(pod):
    return sum(int(container["resources"]["requests"]["cpu"]) for container in pod["spec"]["containers"])


def ports(pod):
    return {port["hostPort"] for container in pod["spec"]["containers"] for port in container.get("ports", [])}


def tolerates(pod, node):
    tolerated = {toleration["key"] for toleration in pod["spec"].get("tolerations", [])}
    return all(t["key"] in tolerated or t["effect"] == "PreferNoSchedule" for t in node["spec"].get("taints", []))


def selects(pod, node):
    return pod["spec"].get("nodeSelector", {}).items() <= labels(node).items()


def matches(selector, manifest):
    return selector.get("matchLabels", {}).items() <= labels(manifest).items()


def together(key, node, other):
    return key in labels(node) and labels(node)[key] == labels(other).get(key)


def terms(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, [])


def is_about(term, owner, pod, namespaces):
    namespace = pod["metadata"]["namespace"]
    if "namespaceSelector" in term:
        in_scope = matches(term["namespaceSelector"], namespaces.get(namespace, {"metadata": {}}))
    else:
        in_scope = namespace == owner["metadata"]["namespace"]
    return in_scope and matches(term["labelSelector"], pod)


def repels(owner, pod, node, there, namespaces):
    return any(
        is_about(term, owner, pod, namespaces) and together(term["topologyKey"], node, there)
        for term in terms(owner, "podAntiAffinity")
    )


def has_partner(pod, node, located, namespaces):
    wanted = terms(pod, "podAffinity")
    keys = [term["topologyKey"] for term in wanted]

    def partner(other):
        return all(is_about(term, pod, other, namespaces) for term in wanted)

    homes = [there for other, there in located if partner(other) and any(key in labels(there) for key in keys)]
    if not homes and partner(pod):
        return all(key in labels(node) for key in keys)
    return all(any(together(key, node, there) for there in homes) for key in keys)


def constraints(pod):
    return [c for c in pod["spec"].get("topologySpreadConstraints", []) if c["whenUnsatisfiable"] == "DoNotSchedule"]


def spreads(pod, rule, node, nodes, located):
    key = rule["topologyKey"]

    def counts_for(candidate):
        return (
            all(other["topologyKey"] in labels(candidate) for other in constraints(pod))
            and (rule.get("nodeAffinityPolicy") == "Ignore" or selects(pod, candidate))
            and (rule.get("nodeTaintsPolicy") != "Honor" or tolerates(pod, candidate))
        )

    if key not in labels(node):
        return False
    counts = {labels(candidate)[key]: 0 for candidate in nodes.values() if counts_for(candidate)}
    for other, there in located:
        meta = other["metadata"]
        alike = meta["namespace"] == pod["metadata"]["namespace"] and matches(rule["labelSelector"], other)
        if alike and counts_for(there) and "deletionTimestamp" not in meta:
            counts[labels(there)[key]] += 1
    least = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
    return counts.get(labels(node)[key], 0) + matches(rule["labelSelector"], pod) - least <= rule["maxSkew"]
