interface Props {
  source: string;
  attachments?: unknown;
  session?: string | undefined;
}

export function Markdown({ source }: Props) {
  return <div class="markdown">{source}</div>;
}
