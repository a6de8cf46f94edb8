"""What a person does on the page."""


def column(page, name, part="", kind="backend"):
    return page.locator(f'[data-column="{kind}:{name}"] {part}')


def add(page, phrase, note, to):
    page.fill("#search", phrase)
    offer = page.locator("#found li", has_text=phrase).filter(has_text=note)
    offer.get_by_role("button", name=to).click()


def paste(page, name, text):
    page.get_by_role("button", name=f"Paste {name}").click()
    page.fill("#pasted", text)
    page.get_by_role("button", name="Replace the list").click()


def enter_key(page, key):
    page.fill("#key", key)
    page.press("#key", "Enter")


def add_rule(page, words):
    """Return the new rule's card."""
    page.get_by_text("Add a rule").click()
    page.get_by_role("button", name=words, exact=True).click()
    return page.get_by_role("group", name=words).last


def pick(scope, label, phrase):
    """Take the first suggestion for `phrase`."""
    box = scope.get_by_role("combobox", name=label, exact=True)
    box.fill(phrase)
    box.press("Enter")
    scope.locator(".picker li", has_text=phrase).get_by_role("button").wait_for()
