import "./ui/base.css";
import "./ui/layout.css";
import { render } from "preact";
import { key } from "./api/key";
import { shownSession } from "./base/route";
import { NotebookPage } from "./notebook/page";
import { SessionList } from "./sessions/list";
import { SignIn, signInFromAddress } from "./signin";
import { Confirmation } from "./ui/dialog";
import { Toasts } from "./ui/toast";

function View() {
  const session = shownSession.value;
  if (key.value === null) return <SignIn />;
  if (session === null) return <SessionList key={key.value} />;
  return <NotebookPage key={session} session={session} />;
}

addEventListener("hashchange", signInFromAddress);
signInFromAddress().then(() =>
  render(
    <>
      <View />
      <Confirmation />
      <Toasts />
    </>,
    document.body.appendChild(document.createElement("div")),
  ),
);
