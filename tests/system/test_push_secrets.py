"""TLS, tokens and tenants, and the options that name a server."""
import base64
import contextlib
import ssl
from pathlib import Path

import pytest

from fleet import History, Server, agent, environment, in_turn, pushing, refusal
from harness import STACKFUSE, needs_root, run, stackfuse, wait_until

TOKEN = "t0ken-Zq81vKd0"


@pytest.fixture
def history():
    with History() as file:
        file.sample("work")


def tls(name, address="127.0.0.1"):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}", "-addext",
        f"subjectAltName=IP:{address}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{name}.pem", f"{name}.key")
    return context


def memory_holds(pid, text):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1] == "rw-p" and end - start < 64 << 20:
                with contextlib.suppress(OSError):
                    memory.seek(start)
                    if text.encode() in memory.read(end - start):
                        return True
    return False


@needs_root
def test_a_token_goes_to_its_own_server_and_nowhere_else(history):
    def quote(request):
        return None if len(server.requests) else refusal(503, str(request.headers))

    with Server(quote, tls("ours")) as server, Server() as other:
        with agent("--pyroscope", server.url, "--pyroscope-ca", "ours.pem", "--pyroscope-tenant",
                   "team-a", "--otlp", other.url, STACKFUSE_PYROSCOPE_TOKEN=TOKEN,
                   https_proxy=other.url.replace("//", f"//me:{TOKEN}@"), no_proxy="*") as running:
            running.catch_up()
            assert TOKEN not in running.get("/metrics")[1]
            assert {name for pid, name in running.processes().items() if memory_holds(pid, TOKEN)
                    } == {"stackfuse-keep", "stackfuse-fleet"}
            running.stop()
    assert server.stacks() == other.stacks() == {("app", "work"): 1}
    assert server.requests[1].headers["Authorization"] == f"Bearer {TOKEN}"
    assert server.requests[1].headers["X-Scope-OrgID"] == "team-a"
    assert not {"Authorization", "X-Scope-OrgID"} & set(other.requests[0].headers)
    assert "HTTP 503" in running.log()
    assert not any(TOKEN.encode() in path.read_bytes() for path in Path().rglob("*")
                   if path.is_file())


@needs_root
def test_a_password_file_is_read_again_in_any_spelling(history):
    wanted = "Basic " + base64.b64encode(f"1234:{TOKEN}".encode()).decode()
    server = Server(lambda request: None if request.headers["Authorization"] == wanted
                    else refusal(401, request.headers["Authorization"][6:]))
    Path("token").write_text("expired\n")
    with pushing("otlp", server, "--otlp-user", "1234", "--otlp-token-file", "token") as running:
        wait_until(lambda: "cannot push: HTTP 401.\n" in running.log())
        Path("new").write_text(f"\ufeff{TOKEN}\r\n")
        Path("new").replace("token")
        running.catch_up()
    assert server.stacks() == {("app", "work"): 1}


@needs_root
@pytest.mark.parametrize("address, options", [("127.0.0.1", []),
                                              ("127.0.0.1", ["--otlp-ca", "other.pem"]),
                                              ("127.0.0.2", ["--otlp-ca", "ours.pem"])])
def test_an_unproven_server_gets_nothing(history, address, options):
    tls("other")
    with pushing("otlp", server := Server(tls=tls("ours", address)), *options) as running:
        wait_until(lambda: running.metric("push_failures_total"))
        wait_until(lambda: "certificate" in running.log())
        assert not server.requests and not running.dropped()


@needs_root
def test_a_redirect_is_not_followed(history):
    with Server() as elsewhere:
        server = Server(in_turn(refusal(307, Location=elsewhere.url + "/v1development/profiles")))
        with pushing("otlp", server, STACKFUSE_OTLP_TOKEN=TOKEN) as running:
            running.catch_up()
    assert not elsewhere.requests and server.profiles and "a redirect" in running.log()


def refused(*options, status, **variables):
    """Any URL among the options leads to a port that the test holds."""
    with Server(listening=False) as server:
        options = [option.replace("HOST", server.url.removeprefix("http://")) for option in options]
        return run("unshare", "-pf", "--mount-proc", STACKFUSE, "agent", "--dir", "history",
                   "-d", "1", *options, status=status, env=environment(**variables)).stderr


@needs_root
@pytest.mark.parametrize("options, words", [
    (["--otlp", f"http://me:{TOKEN}@HOST"], "takes no password"),
    (["--otlp", f"http://HOST/?key={TOKEN}"], "takes no password"),
    (["--pyroscope", "HOST"], "takes a URL"),
    (["--pyroscope", "file:///nothing"], "takes a URL"),
    (["--pyroscope", "http://"], "takes a URL"),
    (["--otlp", "http://HOST", "--otlp-tenant", "a\r\nX-Admin: 1"], "one line"),
    (["--otlp", "http://HOST", "--otlp-user", f"me:{TOKEN}"], "no colon"),
    (["--otlp", "http://HOST", "--otlp-ca", "ours.pem"], "needs an https"),
    (["--otlp-tenant", "a"], "need --otlp URL"),
    (["--interval", "0"], "--interval takes"),
    (["--catch-up", "10s"], "at least twice"),
    (["--max-series", "0"], "--max-series takes"),
    (["--listen", "127.0.0.1:70000"], "--listen takes"),
    (["--listen", "::1"], "--listen takes"),
])
def test_wrong_options_are_refused_without_quoting_a_secret(options, words):
    message = refused(*options, status=2)
    assert words in message and TOKEN not in message


@needs_root
@pytest.mark.parametrize("text, words", [
    (f"{TOKEN}\r\nX-Admin: 1", "one line"), (" \n", "no token"), (TOKEN * 2000, "longer than"),
    (None, "cannot open"),
], ids=["two lines", "blank", "long", "missing"])
def test_a_bad_token_stops_the_agent_at_once(text, words):
    if text:
        Path("token").write_text(text)
    messages = [refused("--otlp", "http://HOST", "--otlp-token-file", "token", status=1)]
    if text:
        messages.append(refused("--otlp", "http://HOST", status=1, STACKFUSE_OTLP_TOKEN=text))
    assert all(words in message and TOKEN not in message for message in messages)


@needs_root
def test_a_bad_address_or_file_of_certificates_stops_the_agent_at_once():
    assert "no valid host and port" in refused("--otlp", "http://HOSTx", status=1)
    tls("ours")
    run("openssl", "x509", "-in", "ours.pem", "-outform", "der", "-out", "ours.der")
    for path in "ours.der", "ours.key", ".":
        assert f"{path} is not a regular file of PEM certificates" in refused(
            "--otlp", "https://HOST", "--otlp-ca", path, status=1)


@needs_root
@pytest.mark.parametrize("options, package", [(["--otlp", "http://HOST"], "libcurl4"),
                                              (["--listen", "127.0.0.1:0"], "libmicrohttpd12")])
def test_network_libraries_are_needed_only_when_asked_for(options, package):
    for name in "libcurl.so.4", "libcurl-gnutls.so.4", "libmicrohttpd.so.12":
        Path(name).write_text("")
    variables = dict(LD_LIBRARY_PATH=str(Path.cwd()))
    assert "--pyroscope" in stackfuse("agent", "--help", env=environment(**variables)).stdout
    assert f"the package {package}" in refused(*options, status=1, **variables)
