"""What the server refuses to start with: a bad service, or a secret that sessions could read."""

import subprocess

import pytest

from tests.api.harness import BINARY

from .test_services import SECRET, SIMPLE

GOOD = SIMPLE.format(name="a", url="https://data.test")
FROM_FILE = GOOD.replace("secret_env = OTHER_KEY", "secret_file = data/secret")


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (GOOD.replace("https", "http"), "line 3: service a: url: expected https://"),
        (GOOD.replace("//", f"//user:{SECRET}@"), "no user"),
        (GOOD.replace("{secret}", SECRET), "one {secret}"),
        (GOOD.replace("Authorization", "Host"), "Host cannot carry"),
        (GOOD.replace("GET", "TRACE"), "a method is one of"),
        (GOOD.replace("/**", "/**/a"), "** its last"),
        (GOOD.replace("GET ", ""), "expected methods and one path"),
        (GOOD.replace("allow", "#"), "`allow = METHOD /PATH`"),
        (GOOD.replace("tenants", "#"), "`tenants = "),
        (GOOD.replace("OTHER_KEY", SECRET), "is not set"),
        (GOOD.replace("OTHER_KEY", "TWO_WORDS"), "TWO_WORDS must hold one word"),
        (GOOD + "secret_file = a", "either secret_file or secret_env"),
        (GOOD + "secret = a", 'no setting "secret"'),
        (GOOD + "[service A]", 'a service "a" already'),
        (FROM_FILE + "[template default]\ndata.shared = data", "sessions could read"),
        (FROM_FILE.replace("data/", ""), "No such file"),
    ],
)
def test_a_bad_section_is_refused_with_the_reason(tmp_path, config, reason):
    (tmp_path / "config").write_text(config)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/secret").write_text(SECRET)
    flags = ["--config", tmp_path / "config", "--state-dir", tmp_path / "state"]
    ended = subprocess.run(
        [BINARY, "serve", "--listen", "127.0.0.1:0", *flags],
        env={"OTHER_KEY": SECRET, "TWO_WORDS": f"Bearer {SECRET}"},
        capture_output=True,
        text=True,
        timeout=30,
        check=False,
    )
    assert ended.returncode != 0
    assert reason in ended.stderr
    assert SECRET not in ended.stderr


@pytest.mark.parametrize("setting", ["upstream_proxy", "package_index"])
def test_a_config_file_with_a_password_must_be_hidden_from_sessions(tmp_path, setting):
    (tmp_path / "data").mkdir()

    def refusal(name, login):
        """The missing ca_file stops a server that gets further."""
        config = tmp_path / name
        config.write_text(
            f"{setting} = http://{login}data.test\nca_file = missing\n"
            f"[template default]\ndata.shared = {tmp_path / 'data'}"
        )
        flags = ["--listen", "127.0.0.1:0", "--config", config, "--state-dir", tmp_path / "state"]
        ended = subprocess.run(
            [BINARY, "serve", *flags], capture_output=True, text=True, timeout=30, check=False
        )
        return ended.stderr

    assert "sessions could read" in refusal("data/config", "user:word@")
    assert "ca_file" in refusal("data/config", "")
    assert "ca_file" in refusal("config", "user:word@")
