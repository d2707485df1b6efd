"""The official Python client against the fixture servers that its environment names."""

import asyncio
import os
import unittest
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp import Client, types
from mcp.client.subscriptions import ResourceUpdated, ToolsListChanged

PATIENCE_SECONDS = 20
WATCHED = "test://watched-resource"


async def agree_unless_wiping(_: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"ok": "wipe" not in params.message})


async def call(client: Client, name: str, **arguments: object) -> str:
    return (await client.call_tool(name, arguments)).content[0].text


async def until_counting(client: Client, handlers: int) -> None:
    while (await client.call_tool("stats")).structured_content["counting"] != handlers:
        await asyncio.sleep(0.01)


class Everywhere:
    url: str
    mode: str
    revision: str

    @asynccontextmanager
    async def connect(self, **options: object) -> AsyncIterator[Client]:
        client = Client(
            self.url, mode=self.mode, elicitation_callback=agree_unless_wiping, **options
        )
        async with asyncio.timeout(PATIENCE_SECONDS), client:
            self.assertEqual(client.protocol_version, self.revision)
            yield client

    async def test_lists_tools_and_calls_one_with_a_region_that_is_not_ascii(self):
        async with self.connect() as client:
            self.assertIn("echo", [tool.name for tool in (await client.list_tools()).tools])
            self.assertEqual(await call(client, "echo", text="é", region="Zürich 東京"), "é")

    async def test_sees_progress_whose_text_has_every_kind_of_line_break(self):
        seen = []
        message = "a\nb\rc\u2028d\u2029e\x85f"

        async def note(*report):
            seen.append(report)

        async with self.connect() as client:
            arguments = {"to": 5, "delay_ms": 10, "message": message}
            result = await client.call_tool("count", arguments, progress_callback=note)
        self.assertEqual(result.content[0].text, "done")
        self.assertEqual(seen, [(step, 5, message) for step in range(1, 6)])

    async def test_calls_a_typed_tool_with_every_kind_of_field(self):
        part = {"title": "b", "priority": "low", "estimate": None, "owner": None}
        part |= {"labels": {}, "parts": [], "any": None}
        ticket = {"title": "a", "priority": "high", "estimate": 3, "owner": {"name": "Ada"}}
        ticket |= {"labels": {"deep": [1, {"x": None}]}, "parts": [part], "any": [True]}
        filing = {"ticket": ticket, "place": {"site": "Zürich", "floor": -1}}
        async with self.connect() as client:
            await client.list_tools()
            result = await client.call_tool("file_ticket", filing)
            self.assertEqual(result.structured_content, filing)
            self.assertEqual(await call(client, "survey"), "true None None")

    async def test_completes_confirm(self):
        async with self.connect() as client:
            self.assertEqual(await call(client, "confirm", action="deploy"), "confirmed: deploy")
            self.assertEqual(await call(client, "confirm", action="wipe"), "declined: wipe")


class Cancelling:
    async def test_cancels_a_call(self):
        async with self.connect() as client:
            counting = asyncio.create_task(call(client, "count", to=10_000, delay_ms=50))
            await until_counting(client, 1)
            with self.assertNoLogs("mcp", "WARNING"):
                counting.cancel()
                await until_counting(client, 0)
                # The client may try to resume the stream, once its `retry` has passed.
                await asyncio.sleep(1.5)


class Modern(Everywhere, Cancelling, unittest.IsolatedAsyncioTestCase):
    url, mode, revision = os.environ["STATELESS_URL"], "auto", "2026-07-28"

    async def test_hears_changes_on_a_subscription(self):
        async with (
            self.connect() as client,
            client.listen(tools_list_changed=True, resource_subscriptions=[WATCHED]) as changes,
        ):
            await call(client, "announce")
            self.assertEqual(await anext(changes), ToolsListChanged())
            await call(client, "announce", uri="test://not-watched")
            await call(client, "announce", uri=WATCHED)
            self.assertEqual(await anext(changes), ResourceUpdated(uri=WATCHED))


class ModernBesideSessions(Modern):
    url = os.environ["SESSIONS_URL"]


class Sessionless(Everywhere, unittest.IsolatedAsyncioTestCase):
    url, mode, revision = os.environ["STATELESS_URL"], "legacy", "2025-11-25"


class WithASession(Everywhere, Cancelling, unittest.IsolatedAsyncioTestCase):
    url, mode, revision = os.environ["SESSIONS_URL"], "legacy", "2025-11-25"

    async def test_hears_a_list_change_on_get(self):
        heard = asyncio.Queue()
        async with self.connect(message_handler=heard.put) as client:
            await call(client, "announce")
            self.assertIsInstance(await heard.get(), types.ToolListChangedNotification)


if __name__ == "__main__":
    unittest.main()
