import { Download } from "lucide-preact";
import { useMemo, useState } from "preact/hooks";
import { Button } from "../ui/button";
import { Dialog } from "../ui/dialog";
import { formatBytes } from "../ui/format";
import { highlighted } from "../ui/highlight";
import { useLoaded } from "../ui/loading";
import { present } from "../ui/present";
import { Problem } from "../ui/problem";
import { Scroller } from "../ui/scroller";
import { complain } from "../ui/toast";
import { Csv } from "./csv";
import { decode, ENCODINGS, guessEncoding } from "./decoding";
import "./files.css";
import type { Beginning } from "./workspace";
import {
  downloadFile,
  extensionOf,
  isImage,
  readable,
  readBeginning,
  readImage,
} from "./workspace";

const TABLE_BYTES = 2 << 20;
const TEXT_BYTES = 256 << 10;

interface Props {
  session: string;
  path: string;
}

const isTable = (path: string) => ["csv", "tsv"].includes(extensionOf(path));

export function openPreview(session: string, path: string): void {
  const download = (
    <Button icon={Download} onClick={() => downloadFile(session, path).catch(complain)}>
      Download
    </Button>
  );
  const Preview = isImage(path) ? Picture : Contents;
  present((close) => (
    <Dialog title={readable(path)} wide actions={download} onClose={close}>
      <Preview session={session} path={path} />
    </Dialog>
  ));
}

function Picture({ session, path }: Props) {
  const { value, error } = useLoaded(() => readImage(session, path), []);
  const [isBroken, setBroken] = useState(false);
  if (error) return <Problem error={error} />;
  if (isBroken) return <p class="empty">This file is damaged, or is not an image.</p>;
  if (!value) return <p class="empty">Loading…</p>;
  return <img class="preview-image" src={value} alt={path} onError={() => setBroken(true)} />;
}

function Contents({ session, path }: Props) {
  const mostBytes = isTable(path) ? TABLE_BYTES : TEXT_BYTES;
  const { value, error } = useLoaded(() => readBeginning(session, path, mostBytes), []);
  if (error) return <Problem error={error} />;
  if (!value) return <p class="empty">Loading…</p>;
  if (value.size === 0) return <p class="empty">This file is empty.</p>;
  return <Text path={path} {...value} />;
}

function Text({ path, bytes, size }: Beginning & { path: string }) {
  const isWhole = bytes.length === size;
  const [encoding, setEncoding] = useState(() => guessEncoding(bytes, isWhole));
  const text = useMemo(() => encoding && decode(bytes, encoding, isWhole), [bytes, encoding]);
  if (text === undefined)
    return <p class="empty">This file of {formatBytes(size)} is not text, so it has no preview.</p>;
  return (
    <>
      <div class="preview-facts">
        <span>
          {!isWhole && `The first ${formatBytes(bytes.length)} of `}
          {formatBytes(size)}
        </span>
        <select
          aria-label="Encoding"
          value={encoding}
          onChange={(event) => setEncoding(event.currentTarget.value)}
        >
          {Object.entries(ENCODINGS).map(([name, label]) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
        </select>
      </div>
      {isTable(path) ? (
        <Csv key={encoding} text={text} isWhole={isWhole} />
      ) : (
        <Scroller class="preview-text">
          <pre>{extensionOf(path) === "py" ? highlighted(text) : text}</pre>
        </Scroller>
      )}
    </>
  );
}
