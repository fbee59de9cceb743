import { fieldsOf, type Output, textOf } from "./model";

interface Props {
  outputs: readonly Output[];
  session?: string | undefined;
  onShowMore?: (() => unknown) | undefined;
}

export function Outputs({ outputs }: Props) {
  return (
    <div class="outputs">
      {outputs.map((output) => (
        <pre>{textOf(output.text ?? fieldsOf(output.data)["text/plain"] ?? output.traceback)}</pre>
      ))}
    </div>
  );
}
