import { File, FileArchive, FileCode, FileImage, FileSpreadsheet, FileText } from "lucide-preact";
import { extensionOf } from "./workspace";

const KINDS = [
  [FileSpreadsheet, "csv tsv xls xlsx parquet feather"],
  [FileImage, "png jpg jpeg gif webp avif bmp svg"],
  [FileCode, "py ipynb sh js json sql html xml yaml yml toml"],
  [FileText, "txt md log pdf docx"],
  [FileArchive, "zip tar gz tgz whl"],
] as const;

export function FileIcon({ path }: { path: string }) {
  const extension = extensionOf(path);
  const Icon = KINDS.find(([, all]) => all.split(" ").includes(extension))?.[0] ?? File;
  return <Icon size={15} aria-hidden="true" />;
}
