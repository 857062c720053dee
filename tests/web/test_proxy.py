"""Signing in and following a thread behind nginx, which ends HTTPS."""

import socket
import subprocess

import pytest
import trustme
from playwright.sync_api import expect
from support.browsing import press, send
from support.programs import program
from support.web import TOKEN, until

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log access.log;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
  server {
    listen 127.0.0.1:%(port)d ssl;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    location / {
      proxy_pass %(upstream)s;
      proxy_bind 127.0.0.2;  # as from another machine, whose headers uvicorn does not believe
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
    }
  }
}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxy(web, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    certificate = trustme.CA().issue_cert("localhost")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (tmp_path / "nginx.conf").write_text(CONFIGURATION % {"port": port, "upstream": web.url})
    command = [program("nginx", "nginx-light"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as nginx:
        try:
            until(lambda: is_listening(port))
            yield f"https://localhost:{port}"
        finally:
            nginx.kill()


def test_sign_in_a_live_reply_and_sign_out(browser, proxy, shop, tmp_path):
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"{proxy}/new?q=@shop")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Sign in")
        expect(page.get_by_text(f"{proxy}/new?q=%s")).to_be_visible()
        [cookie] = context.cookies()
        assert cookie["secure"] and cookie["httpOnly"]

        context.route("**/changes?*", lambda route: route.abort())  # only the stream can tell it
        send(page, "say First half,| second half.")
        expect(page.locator(".draft .prose")).to_have_text("First half,")
        shop.gate.is_open = True
        expect(page.locator(".answer .prose")).to_have_text("First half, second half.")

        press(page, "Sign out")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert page.url == f"{proxy}/" and not context.cookies()
    assert TOKEN not in (tmp_path / "access.log").read_text()
