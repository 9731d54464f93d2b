import asyncio
import base64
import json
import sys
import tempfile

import pytest

from moorage.errors import ClusterUnreachableError, InputError
from moorage.live.client import Login
from moorage.live.credentials import CredentialSource
from moorage.live.tls import self_signed


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def kubeconfig(path, user, server="https://127.0.0.1:1", **cluster):
    document = {
        "current-context": "dev",
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [
            {"name": "dev", "context": {"cluster": "c", "user": "u"}},
            {"name": "prod", "context": {"cluster": "c", "user": "u", "namespace": "shop"}},
        ],
    }
    path.write_text(json.dumps(document))
    return str(path)


def load(*arguments, **keywords):
    return asyncio.run(CredentialSource(*arguments, **keywords).load())


def test_the_namespace_is_that_of_the_chosen_context(tmp_path):
    path = kubeconfig(tmp_path / "config", {"token": "secret"})
    assert (load(path).namespace, load(path, "prod").namespace) == ("default", "shop")
    assert "secret" not in repr(load(path))


def test_missing_files_in_the_variable_are_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent:{kubeconfig(tmp_path / 'config', {'token': 't'})}")
    assert load().headers == {"Authorization": "Bearer t"}


def test_a_token_file_is_relative_to_the_kubeconfig(tmp_path):
    (tmp_path / "token").write_text("t\n")
    assert load(kubeconfig(tmp_path / "config", {"tokenFile": "token"})).headers == {"Authorization": "Bearer t"}


def test_inline_keys_leave_no_copy_and_named_files_survive(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    certificate, key = self_signed()
    (tmp_path / "ca.crt").write_bytes(certificate)
    user = {"client-certificate-data": certificate, "client-key-data": key}
    user = {name: base64.b64encode(pem).decode() for name, pem in user.items()}
    credentials = load(kubeconfig(tmp_path / "config", user, **{"certificate-authority": "ca.crt"}))
    assert credentials.certificates == certificate * 2
    assert list(scratch.iterdir()) == []
    assert (tmp_path / "ca.crt").exists()


def test_the_service_accounts_token_is_read_again_when_it_rotates(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    for name, content in {"token": b"old", "namespace": b"moorage", "ca.crt": self_signed()[0]}.items():
        (tmp_path / name).write_bytes(content)

    async def rotate():
        login = await Login.open(CredentialSource(service_account=tmp_path))
        (tmp_path / "token").write_text("new")
        assert login.refresh(older_than=60) is None
        await login.refresh(older_than=0)
        return login.credentials

    credentials = asyncio.run(rotate())
    assert (credentials.server, credentials.namespace) == ("https://[::1]:1", "moorage")
    assert credentials.headers == {"Authorization": "Bearer new"}


def test_a_reload_never_moves_to_another_cluster(tmp_path):
    async def switch():
        login = await Login.open(CredentialSource(kubeconfig(tmp_path / "config", {"token": "a"})))
        kubeconfig(tmp_path / "config", {"token": "b"}, server="https://127.0.0.1:2")
        await login.refresh(older_than=0)
        return login.credentials

    assert asyncio.run(switch()).headers == {"Authorization": "Bearer a"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("users:\n- token: secret: [", "not valid YAML at line 2"),
        ("", "is incomplete"),
        ("current-context: a\ncontexts: []", "Context a not found"),
    ],
)
def test_a_bad_kubeconfig_is_named_without_quoting_it(tmp_path, text, complaint):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=complaint) as caught:
        load(str(tmp_path / "config"))
    assert "secret" not in str(caught.value)


def test_other_mistakes(tmp_path):
    with pytest.raises(InputError, match="did you mean 'prod'"):
        load(kubeconfig(tmp_path / "config", {}), "prd")
    with pytest.raises(InputError, match="no such file"):
        load(str(tmp_path / "absent"))
    with pytest.raises(InputError, match="impersonation"):
        load(kubeconfig(tmp_path / "config", {"token": "t", "as": "viewer"}))
    with pytest.raises(ClusterUnreachableError, match="no kubeconfig and no service account"):
        load()
    script = "print('secret'); raise SystemExit('please log in')"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    with pytest.raises(ClusterUnreachableError, match="please log in") as caught:
        load(kubeconfig(tmp_path / "config", {"exec": plugin}))
    assert "secret" not in str(caught.value)


def test_a_kubeconfig_that_cannot_be_read_is_described_truly(tmp_path):
    kubeconfig(path := tmp_path / "config", {"token": "t"})
    assert load(path).headers == {"Authorization": "Bearer t"}
    path.write_text(path.read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="is UTF-16"):
        load(path)
    with pytest.raises(InputError, match="not a regular file"):
        load(tmp_path)
