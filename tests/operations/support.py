import subprocess
from uuid import uuid4

from tests.api.harness import BINARY

MOST_SESSIONS = 6


def warmcell(*words, status=0, **options):
    done = subprocess.run([BINARY, *words], capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stderr
    return done


def tenant_of(server, name=None):
    """A client with a new full key, which is its `key`."""
    key = server.client.post("/v1/keys", json={"tenant": name or uuid4().hex}).json()["key"]
    client = server.client_for(key)
    client.key = key
    return client
