"""The prompt under a person's hands."""

import asyncio

from textual.events import Key

from coding_apps.chat import slash
from coding_apps.chat.screen.app import ChatApp
from tests.apps.chat.test_screen import Screen


def test_corrections_hints_and_leaving_on_a_small_screen(parts, model):
    model.will("Ok.")

    async def use(app):
        async with app.run_test(size=(80, 24)) as pilot:
            screen = Screen(pilot)
            await screen.idle()
            # As a slow line delivers them: all at once.
            for key in ("h", "u", "backspace", "i", "home", "o", "delete", "end", "l", "enter"):
                app.post_message(Key(key, key if len(key) == 1 else None))
            await screen.shows("Ok.")
            assert model.last.texts("user") == ["oil"]
            # The answer is drawn before its turn ends.
            await screen.shows("of context")

            await screen.press("/")
            await screen.shows("/undo")
            assert all(name in screen.text for name in (*slash.COMMANDS, "of context"))
            await screen.press("h", "e", "enter")
            await screen.shows("attach a skill")

            await screen.press("a", "home", "ctrl+d")
            assert app.is_running and not app.prompt.text
            await screen.press("ctrl+d")
            await screen.until(lambda: app.return_code == 0)

    with parts() as built:
        asyncio.run(use(ChatApp(*built)))
