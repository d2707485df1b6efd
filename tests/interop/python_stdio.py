"""The official Python client starts the demo that its environment names."""

import asyncio
import os
import tempfile
import unittest
from pathlib import Path

from mcp import Client, StdioServerParameters, types
from mcp.client.subscriptions import ToolsListChanged


async def agree(_: object, __: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"ok": True})


class Stdio(unittest.IsolatedAsyncioTestCase):
    async def use(self, mode: str, revision: str) -> None:
        log = Path(self.enterContext(tempfile.TemporaryDirectory())) / "log"
        demo = f"{os.environ['DEMO']} --stdio --runtime={os.environ['RUNTIME']} --log=debug"
        line = f'{demo} 2>>{log}; echo "exit $?" >>{log}'
        heard = asyncio.Queue()
        client = Client(
            StdioServerParameters(command="sh", args=["-c", line]),
            mode=mode,
            elicitation_callback=agree,
            message_handler=heard.put,
        )
        async with asyncio.timeout(20), client:
            self.assertEqual(client.protocol_version, revision)
            self.assertIn("echo", [tool.name for tool in (await client.list_tools()).tools])
            confirmed = await client.call_tool("confirm", {"action": "deploy"})
            self.assertEqual(confirmed.content[0].text, "confirmed: deploy")

            if mode == "legacy":
                await client.call_tool("announce")
                self.assertIsInstance(await heard.get(), types.ToolListChangedNotification)
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    await client.call_tool("announce")
                    self.assertEqual(await anext(changes), ToolsListChanged())

            async def stop(*_: object) -> None:
                counting.cancel()

            arguments = {"to": 1000, "delay_ms": 100}
            counting = asyncio.create_task(
                client.call_tool("count", arguments, progress_callback=stop)
            )
            while "Requested" not in log.read_text():
                await asyncio.sleep(0.01)
        self.assertTrue(log.read_text().endswith("exit 0\n"), log.read_text())

    async def test_modern(self):
        await self.use("auto", "2026-07-28")

    async def test_handshake(self):
        await self.use("legacy", "2025-11-25")


if __name__ == "__main__":
    unittest.main()
