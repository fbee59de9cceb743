interface Props {
  session: string;
  revision: number;
}

export function FilesPanel(_: Props) {
  return <section aria-label="Files" />;
}
