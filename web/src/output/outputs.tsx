import { Component } from "preact";
import { useMemo, useState } from "preact/hooks";
import { fieldsOf } from "../base/json";
import { Button } from "../ui/button";
import { counted } from "../ui/format";
import { complain } from "../ui/toast";
import { Display } from "./display";
import { continuesStream, type Output, textOf } from "./model";
import "./output.css";
import { Terminal } from "./terminal";
import { Traceback } from "./traceback";

/** How many are drawn at each end of a very long list, until more are asked for. */
const FIRST_ALLOWANCE = 100;

interface Props {
  outputs: readonly Output[];
  /** Whose workspace relative images and links refer to. */
  session?: string | undefined;
  /** Given while the server has more than these. */
  onShowMore?: (() => unknown) | undefined;
}

export function Outputs({ outputs, session, onShowMore }: Props) {
  const [allowance, setAllowance] = useState(FIRST_ALLOWANCE);
  const joined = useMemo(() => joinStreams(outputs), [outputs]);
  const drawn = joined.map((output, n) => <Guarded key={n} output={output} session={session} />);
  const folded = drawn.length - 2 * allowance;
  if (folded > 0) {
    const unfold = (
      <button key="fold" type="button" class="unfold" onClick={() => setAllowance(allowance * 4)}>
        Unfold {counted(folded, "output")}
      </button>
    );
    drawn.splice(allowance, folded, unfold);
  }
  return (
    <div class="outputs">
      {drawn}
      {onShowMore && <ShowMore load={onShowMore} />}
    </div>
  );
}

/** A file may hold one stream in many pieces, and a progress bar spans them. */
function joinStreams(outputs: readonly Output[]): Output[] {
  const joined: Output[] = [];
  for (const output of outputs) {
    const last = joined.at(-1);
    if (last && continuesStream(last, output))
      joined[joined.length - 1] = { ...last, text: textOf(last.text) + textOf(output.text) };
    else joined.push(output);
  }
  return joined;
}

function ShowMore({ load }: { load: () => unknown }) {
  const [isLoading, setLoading] = useState(false);
  const showMore = async () => {
    setLoading(true);
    await Promise.resolve().then(load).catch(complain);
    setLoading(false);
  };
  return (
    <p class="output-note">
      Some of this output was cut.
      <Button disabled={isLoading} onClick={showMore}>
        Show more
      </Button>
    </p>
  );
}

interface OneProps {
  output: Output;
  session: string | undefined;
}

/** Draws an output only when it has changed. One that cannot be drawn costs only itself. */
class Guarded extends Component<OneProps, { failed?: Output }> {
  override shouldComponentUpdate({ output, session }: OneProps, state: this["state"]) {
    const { props } = this;
    return output !== props.output || session !== props.session || state.failed === output;
  }

  override componentDidCatch() {
    this.setState({ failed: this.props.output });
  }

  override render() {
    if (this.state.failed !== this.props.output) return <One {...this.props} />;
    return <p class="output-note">This output is damaged, and cannot be shown.</p>;
  }
}

function One({ output, session }: OneProps) {
  if (output.output_type === "error") return <Traceback error={output} />;
  if (output.output_type === "stream") {
    const name = output.name === "stderr" ? "stderr" : "stdout";
    return <Terminal class={name} text={textOf(output.text)} follows />;
  }
  const { data, metadata } = output;
  return <Display data={fieldsOf(data)} metadata={fieldsOf(metadata)} session={session} />;
}
