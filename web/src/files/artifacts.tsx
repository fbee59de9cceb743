interface Props {
  session: string;
  artifacts: readonly { path: string; size: number; change: string }[];
  truncated?: boolean | undefined;
}

export function Artifacts({ artifacts }: Props) {
  return <p>{artifacts.map(({ path }) => path).join(", ")}</p>;
}
