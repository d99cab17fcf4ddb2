"""A PBSSpawner as the hub would make one for alice. The hub's database and the notebook server are left out."""

import asyncio
from unittest.mock import Mock

from batchspawner import PBSSpawner
from jupyterhub.objects import Hub

run = asyncio.new_event_loop().run_until_complete
user = Mock(url="/user/alice/", escaped_name="alice")
user.name = "alice"
spawner = PBSSpawner(
    req_nprocs="2",
    req_memory="1gb",
    req_runtime="08:00:00",
    user=user,
    hub=Hub(ip="127.0.0.1"),
    db=Mock(),
    api_token="token",
    oauth_client_id="alice",
    oauth_access_scopes=["access:servers!server=alice/", "access:servers!user=alice"],
    batchspawner_singleuser_cmd="",
)
# A notebook server would tell the hub its port.
spawner.mock_port = 8888


def start(**settings: object) -> object:
    for name, value in settings.items():
        setattr(spawner, name, value)
    try:
        return run(spawner.start())
    except RuntimeError as error:
        return str(error)
