"""Real servers on loopback: nginx and MinIO, from build/servers (see ./dev) or from PATH."""

import hashlib
import hmac
import http.client
import os
import re
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

KEY_ID = "dummy-key-id"
SECRET = "dummy-secret-key"
INSTALLED = Path(__file__).resolve().parents[2] / "build/servers"


class MissingProgram(Exception):
    pass


def program(name):
    # conda-forge's bin/nginx is a script that brings its own configuration.
    folders = [INSTALLED / "sbin", INSTALLED / "bin", os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise MissingProgram(f"needs {name}")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def isolated_environment(home):
    """Without the user's credentials, proxies and settings. S3 is at a port that nobody serves."""
    dropped = ("AWS_", "HF_", "PINFEED_", "MINIO_", "SSL_CERT", "CURL_CA")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(dropped) and not name.lower().endswith("_proxy")
    }
    return kept | {
        "HOME": str(home),
        "PINFEED_CACHE": str(home / "cache"),
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def send_signal(child, number):
    """Only to a running child of this process."""
    if child.poll() is None:
        parent = re.search(r"^PPid:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text(), re.M)
        assert child.pid > 1 and int(parent[1]) == os.getpid()
        child.send_signal(number)


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Server:
    def start(self, command, folder, is_ready, env=None):
        self.log = folder / "output.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env, cwd=folder)

        def answers():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return is_ready()
            except OSError:
                return False

        try:
            wait_until(answers)
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        send_signal(self.process, 9)
        self.process.wait()


class Nginx(Server):
    """Serves `root` at `url`, and with a certificate of its own at `tls_url`."""

    def __init__(self, root, folder, locations=""):
        nginx, openssl = program("nginx"), program("openssl")
        self.port, tls_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.tls_url = f"https://127.0.0.1:{tls_port}"
        self.certificate = folder / "certificate.pem"
        subprocess.run(
            [openssl, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
            + ["-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
            + ["-addext", "basicConstraints=CA:FALSE"]
            + ["-keyout", folder / "key.pem", "-out", self.certificate],
            check=True,
            capture_output=True,
        )
        kinds = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/pid; user daemon daemon;
            events {{ worker_connections 2048; }}
            http {{
              {" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)}
              log_format bytes $body_bytes_sent; access_log {folder}/access.log bytes;
              sendfile on; keepalive_requests 100000;
              server {{
                listen 127.0.0.1:{self.port}; listen 127.0.0.1:{tls_port} ssl; root {root};
                ssl_certificate {self.certificate}; ssl_certificate_key {folder}/key.pem;
                {locations}
              }}
            }}""")
        self.access_log = folder / "access.log"
        command = [nginx, "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]
        self.start(command, folder, self.accepts)

    def accepts(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True

    def take_traffic(self):
        """The body bytes of each request since the last call."""
        sizes = [int(line) for line in self.access_log.read_text().split()]
        self.access_log.write_text("")
        return sizes


class Minio(Server):
    """An S3 server that checks signatures, with one bucket, "data"."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        env = isolated_environment(folder) | {
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_DOMAIN": "localhost",
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [program("minio"), "server", "--address", f"127.0.0.1:{self.port}", "store"]
        self.start(command, folder, lambda: self.request("PUT", "/data")[0] == 200, env)

    def request(self, method, path, body=b"", service="s3", headers=None):
        """Signed here, so that the tests do not lean on the signing that they check."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        signed = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        lines = [f"{name}:{value}" for name, value in signed.items()]
        canonical = "\n".join([method, quote(path), "", *lines, "", ";".join(signed), digest])
        scope = f"{now[:8]}/us-east-1/{service}/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        authorization = (
            f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, "
            f"SignedHeaders={';'.join(signed)}, Signature={key.hex()}"
        )
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            headers = signed | {"authorization": authorization} | (headers or {})
            connection.request(method, quote(path), body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def put(self, key, body):
        status, answer = self.request("PUT", f"/data/{key}", body)
        assert status == 200, answer

    def upload(self, folder, prefix):
        def put(file):
            self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, [file for file in folder.rglob("*") if file.is_file()]))
        return f"s3://data/{prefix}"

    def temporary_keys(self):
        """With a session token, under the names that a credential_process prints."""
        form = {"content-type": "application/x-www-form-urlencoded"}
        _, answer = self.request("POST", "/", b"Action=AssumeRole&Version=2011-06-15", "sts", form)
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration")
        return {name: re.search(f"<{name}>(.*?)<", answer.decode())[1] for name in names}
