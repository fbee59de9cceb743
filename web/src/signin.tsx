import { signal, useSignal } from "@preact/signals";
import { call, isRefusal, messageOf, request } from "./api/client";
import { key, setKey } from "./api/key";
import { Button } from "./ui/button";
import { Problem } from "./ui/problem";
import { tell } from "./ui/toast";
import { Logo } from "./ui/topbar";

const KEY_PATTERN = /^[!-~]+$/;
const problem = signal("");

/** Takes a key or a one-time code out of the address, before anything else reads it. */
export async function signInFromAddress(): Promise<void> {
  const [, kind, secret] = location.hash.match(/^#(key|code)=(.*)/) ?? [];
  if (secret === undefined) return;
  history.replaceState(null, "", `${location.pathname}#/`);
  try {
    const given = decodeURIComponent(secret);
    const before = key.peek();
    if (kind === "key" && before === null && KEY_PATTERN.test(given)) setKey(given);
    await signIn(kind === "key" ? given : await keyFor(given));
    if (before !== null && before !== key.peek()) tell("That link signed you in with another key.");
  } catch (error) {
    problem.value = messageOf(error);
  }
}

async function keyFor(code: string): Promise<string> {
  return (await call<{ key: string }>("POST", "sign-in", { json: { code }, key: "" })).key;
}

async function signIn(given: string): Promise<void> {
  if (!KEY_PATTERN.test(given))
    throw new Error("That is not a key: it has spaces or unusual characters.");
  try {
    await request("GET", "v1/info", { key: given });
  } catch (error) {
    throw isRefusal(error, 401) ? new Error("The server does not know that key.") : error;
  }
  problem.value = "";
  setKey(given);
}

export function SignIn() {
  const typed = useSignal("");
  function submit(event: Event): void {
    event.preventDefault();
    signIn(typed.value.trim()).catch((error) => (problem.value = messageOf(error)));
  }
  return (
    <main class="sign-in">
      <form onSubmit={submit}>
        <Logo />
        <h1>Sign in</h1>
        <p class="muted">
          Open the link that <code>warmcell link</code> or <code>./run link</code> prints on the
          server, or paste a key.
        </p>
        <input
          class="field"
          type="password"
          aria-label="Key"
          placeholder="Key"
          required
          ref={(input) => input?.focus()}
          onInput={(event) => (typed.value = event.currentTarget.value)}
        />
        <Button kind="primary" type="submit">
          Sign in
        </Button>
        {problem.value && <Problem error={problem.value} />}
      </form>
    </main>
  );
}
