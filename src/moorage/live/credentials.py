"""Where the API server is and who we are to it: a kubeconfig, or the pod's service account."""

import os
import ssl
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from kr8s._auth import KubeAuth

from moorage.errors import ClusterUnreachableError, InputError, did_you_mean

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    namespace: str
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext | bool
    certificates: bytes = field(repr=False)
    """What `tls` was made from. Open connections stay good for as long as it does not change."""
    server_name: str | None
    proxy: str | None


@dataclass(frozen=True, slots=True)
class CredentialSource:
    """With no `kubeconfig`: $KUBECONFIG or ~/.kube/config, and failing those the service account."""

    kubeconfig: str | None = None
    context: str | None = None
    master: str | None = None
    service_account: Path = SERVICE_ACCOUNT

    async def load(self) -> Credentials:
        """Read everything afresh, running the exec plugin if there is one."""
        files = self._files()
        in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ and self.service_account.is_dir()
        if not (files or in_cluster or self.master):
            raise ClusterUnreachableError("found no kubeconfig and no service account; name a file with --kubeconfig")
        where = f"kubeconfig {os.pathsep.join(files)}" if files else f"service account {self.service_account}"
        account = str(self.service_account) if in_cluster and not self.kubeconfig else ""
        # An empty path that is not None keeps kr8s from looking for files by itself.
        auth = KubeAuth(os.pathsep.join(files) or os.pathsep, serviceaccount=account, context=self.context)
        try:
            if files:
                await auth.reauthenticate()
            elif in_cluster:
                await auth._load_service_account()
            return await self._convert(auth)
        except yaml.YAMLError as error:  # its text quotes the line, which may hold a token
            mark = getattr(error, "problem_mark", None)
            raise InputError(f"{where} is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
        except RuntimeError as error:
            complaint = " ".join(str(error).split())[:500]
            raise ClusterUnreachableError(f"{where}: the exec plugin failed: {complaint}") from None
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            lacking = f": it has no {error}" if isinstance(error, KeyError) else ""
            raise InputError(f"{where} is incomplete{lacking}") from None
        except (OSError, ValueError) as error:
            for name in files:
                _refuse_utf16(name)
            raise InputError(f"{where}: {error}{self._context_hint(auth)}") from None
        finally:
            _remove_copies(auth)

    def _files(self) -> list[str]:
        if self.kubeconfig:
            if not (path := Path(self.kubeconfig).expanduser()).is_file():
                problem = "not a regular file" if path.exists() else "no such file"
                raise InputError(f"kubeconfig {self.kubeconfig}: {problem}")
            return [os.fspath(self.kubeconfig)]
        listed = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
        return [name for name in listed if Path(name).expanduser().is_file()]

    def _context_hint(self, auth: KubeAuth) -> str:
        if not self.context or auth.active_context or not hasattr(auth, "kubeconfig"):
            return ""
        return did_you_mean(self.context, [context["name"] for context in auth.kubeconfig.contexts])

    async def _convert(self, auth: KubeAuth) -> Credentials:
        user: dict[str, Any] = auth._user
        if any(key == "as" or key.startswith("as-") for key in user):
            raise ValueError("impersonation (`as`) is not supported")
        token = auth.token
        if user.get("tokenFile"):
            token = (Path(auth.kubeconfig.get_path(self.context)).parent / user["tokenFile"]).read_text()
        server = self.master or auth.server
        pems = (auth.server_ca_file, auth.client_cert_file)
        return Credentials(
            server=(server if "://" in server else f"https://{server}").rstrip("/"),
            namespace=auth._context.get("namespace") or self._own_namespace(auth),
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            certificates=b"".join(Path(pem).read_bytes() for pem in pems if pem),
            tls=await auth.ssl_context(),  # type: ignore[no-untyped-call]
            server_name=auth.tls_server_name,
            proxy=auth.proxy,
        )

    def _own_namespace(self, auth: KubeAuth) -> str:
        file = self.service_account / "namespace"
        return file.read_text().strip() if not auth.active_context and file.is_file() else "default"


def _refuse_utf16(name: str) -> None:
    """PowerShell's `>` writes it, and kr8s then only reports that it found no credentials."""
    with suppress(OSError):
        if Path(name).expanduser().read_bytes().startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise InputError(f"kubeconfig {name} is UTF-16; save it as UTF-8") from None


def _remove_copies(auth: KubeAuth) -> None:
    """kr8s writes inline keys and certificates to temporary files, and would leave new ones at every reload."""
    for copy, inline in (
        (auth.client_key_file, "client-key-data" in auth._user),
        (auth.client_cert_file, "client-certificate-data" in auth._user),
        (auth.server_ca_file, "certificate-authority-data" in auth._cluster),
    ):
        named = (auth._user.get("client-key"), auth._user.get("client-certificate"))
        if (
            copy
            and inline
            and isinstance(copy, str)
            and copy not in (*named, auth._cluster.get("certificate-authority"))
        ):
            Path(copy).unlink(missing_ok=True)
