import subprocess
import sys

from nextrank.bundle import Bundle
from tests.support import shop
from tests.support.server import serve_process, wait_until


def test_one_command_rolls_back_under_traffic(tmp_path):
    good = Bundle(shop.train(tmp_path, shop.make_events(users=20), models=("popularity",))).version
    bundle = shop.train(tmp_path, shop.make_events(users=5), models=("popularity",))
    with serve_process("--bundle", bundle, "--backends", "popularity") as service:

        def serving():
            return shop.rerank(service.client, ["camp1"], ["camp2", "bake1"])["bundle"]

        assert serving() != good
        subprocess.run([sys.executable, "-m", "nextrank", "rollback", bundle], check=True)
        wait_until(lambda: serving() == good, "the previous bundle")
