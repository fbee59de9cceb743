import { call } from "./client";

export interface ServerLimits {
  max_timeout_s: number;
  max_output_chars: number;
  max_memory_mb: number;
}

let known: ServerLimits | undefined;

export async function serverLimits(): Promise<ServerLimits> {
  known ??= (await call<{ limits: ServerLimits }>("GET", "v1/info")).limits;
  return known;
}
