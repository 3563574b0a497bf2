import os
import socket
import ssl
import subprocess
import sys
import threading

import pytest


def complaint_of_flavors(folder, port=1, **variables):
    settings = folder / "fleetkeeper.yaml"
    provider = f"{{url: 'https://127.0.0.1:{port}', cluster_id: k3x9, password_file: password.json}}"
    settings.write_text(f"state_dir: state\nprovider: {provider}\n")
    (folder / "password.json").write_text('{"password": "any"}')
    command = [sys.executable, "-c", "from adapters.cli.main import main; main()", "--config", settings, "flavors"]
    ran = subprocess.run(command, env=os.environ | {"no_proxy": "*"} | variables, capture_output=True, text=True)
    assert "Traceback" not in ran.stderr
    return ran.returncode, ran.stderr


@pytest.mark.parametrize(("variable", "value"), [("SSL_CERT_FILE", "gone.pem"), ("no_proxy", "fd00::/8")])
def test_a_variable_that_cannot_be_used_is_named(tmp_path, variable, value):
    status, complaint = complaint_of_flavors(tmp_path, **{variable: value})

    assert status == 2
    assert variable.upper() in complaint


def test_a_garbled_tls_record_is_a_connection_that_broke_off(tmp_path):
    pem = tmp_path / "portal.pem"
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)

    def garble(server):
        with tls.wrap_socket(server.accept()[0], server_side=True) as connection:
            connection.recv(65536)
            os.write(connection.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
            while os.read(connection.fileno(), 65536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=garble, args=[server], daemon=True).start()
        status, complaint = complaint_of_flavors(tmp_path, server.getsockname()[1], SSL_CERT_FILE=str(pem))

    assert status == 1
    assert "broke off (SSLError)" in complaint
