"""Headless Chromium, for the team's console."""
import json
import os
import shutil
from contextlib import suppress

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains

from world import wait_until

# The first has no windows, tabs or menus to draw, and so is the quickest.
PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser"]
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--disable-extensions",
         "--force-prefers-reduced-motion", "--disable-smooth-scrolling",
         "--disable-features=SpareRendererForSitePerProcess,BackForwardCache,WebUIOmniboxPopup",
         *(["--no-sandbox"] if os.geteuid() == 0 else [])]


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = next(filter(None, map(shutil.which, PROGRAMS)))
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS:
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.resize(1280, 800)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def resize(self, width, height, scale=1):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": scale, "mobile": False})

    def prefer(self, scheme):
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def texts(self, selector):
        """Of the elements that can be seen."""
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})]"
                          ".filter(node => node.checkVisibility()).map(node => node.innerText ?? '')")

    def wait(self, selector, text="", count=None):
        """Until such an element shows `text`, and there are `count` of them."""
        def there():
            texts = self.texts(selector)
            return count in (None, len(texts)) and (count == 0 or any(text in each for each in texts))
        try:
            wait_until(there)
        except AssertionError as failure:
            raise AssertionError(f"no {selector} with {text!r} in:\n{self.texts('body')[0]}") from failure

    def find(self, selector, text=""):
        self.wait(selector, text)
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].find(node =>"
                          f" node.checkVisibility() && node.innerText.includes({json.dumps(text)}))")

    def point(self, selector, text=""):
        ActionChains(self.driver, duration=0).move_to_element(self.find(selector, text)).perform()

    def click(self, selector, text=""):
        def clicked():
            with suppress(StaleElementReferenceException):  # the page has just drawn it anew
                self.find(selector, text).click()
                return True

        wait_until(clicked)

    def press(self, keys):
        ActionChains(self.driver, duration=0).send_keys(keys).perform()

    def paste(self, selector, text):
        """And presses Enter. Typing would have the page drawn anew for each letter."""
        field = self.find(selector)
        self.driver.execute_script("arguments[0].value = arguments[1]", field, text)
        field.send_keys("\n")

    def go(self, page):
        self.value(f"location.hash = {json.dumps('#/' + page)}")

    def sign_in(self, client):
        self.driver.get(client.server.url)
        self.paste("#token", client.token)
        self.wait("#page h1")

    def complaints(self):
        """What scripts have thrown, and what the content security policy has blocked, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]
