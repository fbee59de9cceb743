"""A reply comes after the events that its request caused, and after the person has gone on."""

from playwright.sync_api import expect

from tests.browser.tab import Tab, history


def test_an_answer_is_not_left_in_the_next_prompt_and_the_next_is_kept(profile, session):
    tab = Tab.open(profile, session)
    asked = tab.run("import getpass; getpass.getpass('Word? '); input('Name? ')", "running")
    with tab.late_reply("POST", "/input"):
        asked.get_by_label("Word?").fill("secret")
        tab.press("Enter")
        expect(asked.get_by_label("Name?")).to_have_value("")
        asked.get_by_label("Name?").fill("Zoë")
    tab.click("Send")
    expect(asked).to_contain_text("'Zoë'")


def test_a_password_that_was_not_sent_is_not_shown_in_the_next_prompt(profile, session):
    tab = Tab.open(profile, session)
    asked = tab.run("import getpass; getpass.getpass('Word? '); input('Name? ')", "running")
    asked.get_by_label("Word?").fill("secret")
    path = f"{session.path}/executions/{history(session)[0]['id']}/input"
    session.client.post(path, json={"text": "from another client"}).raise_for_status()
    assert asked.get_by_label("Name?").input_value() == ""


def test_an_answer_that_could_not_be_sent_is_given_back(profile, session):
    tab = Tab.open(profile, session)
    asked = tab.run("input('Name? ')", "running")
    tab.page.route("**/input", lambda route: route.abort(), times=1)
    asked.get_by_label("Name?").fill("Zoë")
    tab.press("Enter")
    expect(tab.page.get_by_text("The server cannot be reached.")).to_be_visible()
    expect(asked.get_by_label("Name?")).to_have_value("Zoë")
    tab.press("Enter")
    expect(asked).to_contain_text("'Zoë'")


def test_an_old_account_of_the_session_does_not_replace_a_newer(profile, session):
    def retitle(title):
        session.client.patch(session.path, json={"metadata": {"title": title}}).raise_for_status()

    session.ok("'loaded'")
    tab = Tab.open(profile, session)
    expect(tab.result(0)).to_have_text("'loaded'")
    title = tab.page.get_by_label("Title", exact=True)
    with tab.late_reply("GET", session.path) as answered:
        retitle("older")
        answered()
        retitle("newer")
        expect(title).to_have_value("newer")
    session.upload("later.txt", b"")
    expect(tab.page.get_by_text("later.txt")).to_be_visible()
    assert title.input_value() == "newer"
