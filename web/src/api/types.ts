/** What the server sends, as /openapi.json describes it. */

export interface Usage {
  memory_mb: number;
  cpu_seconds: number;
  processes: number;
  disk_mb: number;
  files: number;
}

export interface Limits {
  memory_mb: number;
  cpus: number;
  processes: number;
  disk_mb: number;
}

export interface Session {
  id: string;
  name: string | null;
  state: "idle" | "busy" | "paused";
  template: string;
  created_at: string;
  last_used_at: string;
  parent_id: string | null;
  lost_variables: string[];
  metadata: Record<string, string>;
  network: { allow: string[]; services: string[] };
  limits: Limits;
  usage?: Usage;
}

/** An .ipynb file may hold any text as a list of lines. */
export type Text = string | string[];

export type MimeBundle = Record<string, unknown>;

export type Output =
  | { output_type: "stream"; name: string; text: Text }
  | { output_type: "display_data"; data: MimeBundle; metadata: Record<string, unknown> }
  | {
      output_type: "execute_result";
      execution_count: number | null;
      data: MimeBundle;
      metadata: Record<string, unknown>;
    }
  | { output_type: "error"; ename: string; evalue: string; traceback: string[] };

export interface Artifact {
  path: string;
  size: number;
  mime_type: string;
  change: "created" | "modified" | "deleted";
  /** A signed link, which expires. */
  url?: string | null;
}

export type Status =
  | "queued"
  | "running"
  | "ok"
  | "error"
  | "timeout"
  | "interrupted"
  | "out_of_memory"
  | "out_of_disk"
  | "crashed";

export type KernelState = "kept" | "rolled_back" | "restored" | "reset";

export interface Prompt {
  text: string;
  password: boolean;
}

export interface Execution {
  id: string;
  kind: "cell" | "command" | "packages";
  status: Status;
  created_at: string;
  duration_ms: number;
  execution_count: number | null;
  exit_code?: number | null;
  code?: string;
  command?: string;
  tag: string | null;
  kernel?: string;
  language?: string;
  prompt?: Prompt | null;
  error: { name: string; message: string; traceback: string } | null;
  truncated: boolean;
  outputs: Output[];
  artifacts: Artifact[];
  artifacts_truncated: boolean;
  kernel_state: KernelState;
  lost_variables: string[];
  network_denied: string[];
}

export type SessionEvent =
  | { type: "queued" | "start" | "done"; data: Execution }
  | { type: "output"; data: { execution_id: string; output: Output } }
  | { type: "update"; data: { execution_id: string; display: number; output: Output } }
  | { type: "clear"; data: { execution_id: string } }
  | { type: "prompt"; data: Prompt & { execution_id: string } }
  | { type: "session"; data: { change: string } }
  | { type: "file"; data: { path: string } }
  | { type: "ended"; data: { reason: string } }
  | { type: "gap"; data: unknown };
