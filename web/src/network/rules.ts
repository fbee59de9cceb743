/** Rules for hosts, read only to choose what to offer. The server decides. */

const USUAL_PORTS = [80, 443];

function parse(rule: string): { host: string; port: number } {
  const [, host = "", port = 0] = /^(.*?)\.?(?::(\d+))?$/.exec(rule.toLowerCase()) ?? [];
  return { host, port: Number(port) };
}

/** One host, as a refusal names it. A stored document could claim that `*` was refused. */
export const isOneHost = (text: string): boolean =>
  /^([a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:\d{1,5})?$/.test(text);

export function isCovered(refused: string, rules: string[]): boolean {
  const wanted = parse(refused);
  return rules.map(parse).some(({ host, port }) => {
    const hasPort = port === wanted.port || (port === 0 && USUAL_PORTS.includes(wanted.port));
    const isBeneath = host.startsWith("*") && wanted.host.endsWith(host.slice(1));
    return hasPort && (host === wanted.host || isBeneath);
  });
}
