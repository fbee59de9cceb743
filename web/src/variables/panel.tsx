interface Props {
  session: string;
  state: string;
  revision: number;
}

export function VariablesPanel(_: Props) {
  return <section aria-label="Variables" />;
}
